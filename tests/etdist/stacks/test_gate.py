import json
from pathlib import Path

import pytest
from click.testing import CliRunner

import etdist
from etdist.cli import main
from tests.etdist.test_pytest_plugin import pytest_in

SOURCE = """\
#include <platform.h>
static void put(volatile uint32_t *word) { *word = get_hart_id(); }
//ABOVE
static void first(uint32_t *words)
{
    const char *brace = "}"; /* } */
    put(words);
}
int64_t entry_point(uint32_t **args)
{
    if (get_hart_id() >= 2) return 0;
    first(args[0]); //AFTER
    put(args[0] + 16);
    return 0;
}
"""
pytestmark = pytest.mark.usefixtures("empty_folder")


def command(*words):
    return CliRunner().invoke(main, words, catch_exceptions=False)


def run(*words, source=SOURCE):
    Path("k.c").write_text(source)
    return command(
        "run", "k.c", "zeros:256", "zeros:256", "--config", "tiny", "--shires", "1", *words
    )


def callers(races):
    """Of each finding, the line of entry_point."""
    return sorted(race["sites"][0]["stack"][-1]["line"] for race in races)


@pytest.mark.parametrize(
    ("mark", "comment", "left"),
    [
        ("//ABOVE", "// etdist: accept stale read, data-race - any value will do", [13]),
        ("//AFTER", "/* etdist: accept * */", [13]),
        ("//AFTER", "// etdist: accept stale read: but no data race", [12, 13]),
    ],
)
def test_a_comment_accepts_its_kinds_in_its_statement_or_function(mark, comment, left):
    found = json.loads(run("--json", source=SOURCE.replace(mark, comment)).stdout)
    assert callers(found["races"]) == left
    assert callers(found["accepted"]) == sorted({12, 13} - set(left))


def test_runs_and_programs_leave_out_what_the_source_accepts(device):
    Path("k.c").write_text(SOURCE.replace("//AFTER", "/* etdist: accept * */"))
    with device.watch(check=True) as program:
        launched = device.launch(device.load("k.c"), [device.alloc(256)], shires=1)
    for each in launched, program:
        assert (len(each.races), len(each.findings)) == (1, 2)


def test_an_author_can_accept_a_seqlock(device):
    source = Path(__file__).with_name("seqlock.c")
    buffers = [device.upload(bytes(128)) for _ in range(2)]
    launched = device.launch(device.load(source), buffers, shires=3, seed=1, check=True)
    assert launched.findings and not launched.races


@pytest.mark.parametrize(
    ("line", "left"),
    [
        ("data race: first  # any value will do", [13]),
        ("Data_Race : f*t", [13]),
        ("*: k.c:13", [12]),
        ("data race: k.c", []),
        ("data race: put", []),
        ("stale read: put", [12, 13]),
        ("data race: irst", [12, 13]),
    ],
)
def test_a_suppression_matches_a_kind_and_any_frame(line, left):
    Path("s.supp").write_text(f"# Known races.\n\n{line}\n")
    result = run("--json", "--suppressions", "s.supp")
    assert callers(json.loads(result.stdout)["races"]) == left
    assert result.exit_code == bool(left) == Path("k.etrun").exists()


def test_a_baseline_outlasts_moved_lines_and_lets_only_new_findings_fail():
    assert run("--write-baseline", "b.json").exit_code == 0
    result = run("--baseline", "b.json", source="\n\n" + SOURCE)
    assert (result.exit_code, result.stdout) == (0, "")
    assert "2 findings accepted by the baseline" in result.stderr
    # The new line has the text of an old one.
    again = SOURCE.replace("    return 0;", "    args++;\n    put(args[0] + 16);\n    return 0;")
    result = run("--baseline", "b.json", "--json", source=again)
    assert result.exit_code == 1 and len(json.loads(result.stdout)["races"]) == 1


def test_a_baseline_tells_statements_with_the_same_first_line_apart():
    old, new = (SOURCE.replace("put(args[0] + 16)", f"put(\nargs[0] + {n})") for n in (16, 32))
    run("--write-baseline", "b.json", source=old)
    assert [run("--baseline", "b.json", source=each).exit_code for each in (old, new)] == [0, 1]


def test_a_failed_run_leaves_the_baseline_as_it_was():
    run("--write-baseline", "b.json")
    before = Path("b.json").read_text()
    words = "--baseline", "b.json", "--write-baseline", "b.json", "--sarif", "out.sarif"
    assert run(*words, "--max-instructions", "1").exit_code == 1
    assert Path("b.json").read_text() == before
    [invocation] = json.loads(Path("out.sarif").read_text())["runs"][0]["invocations"]
    assert not invocation["executionSuccessful"]


def test_sarif_has_places_stacks_and_suppressions_from_a_run_and_its_replay():
    Path("s.supp").write_text("data race: first")
    words = "--suppressions", "s.supp", "--sarif"
    assert run(*words, "run.sarif").exit_code == 1
    assert command("replay", "k.etrun", *words, "replay.sarif").exit_code == 1
    log = json.loads(Path("run.sarif").read_text())
    assert log == json.loads(Path("replay.sarif").read_text()) and log["version"] == "2.1.0"
    results = {bool(each["suppressions"]): each for each in log["runs"][0]["results"]}
    assert results[True]["suppressions"][0]["justification"] == "accepted by s.supp:1"
    assert results[False]["ruleId"] == log["runs"][0]["tool"]["driver"]["rules"][0]["id"]
    assert results[False]["locations"][0]["physicalLocation"] == {
        "artifactLocation": {"uri": "k.c", "uriBaseId": "%SRCROOT%"},
        "region": {"startLine": 2},
    }
    for stack in results[False]["stacks"]:
        places = [frame["location"]["physicalLocation"] for frame in stack["frames"]]
        assert [place["region"]["startLine"] for place in places] == [2, 13]


@pytest.mark.parametrize(
    ("words", "content", "message"),
    [
        (["--suppressions", "f"], b"\n# fine\ndata race", "f:3: write KIND: FUNCTION"),
        (["--suppressions", "f"], b"\xff\xfe\xfa", "not UTF-8"),
        (["--suppressions", "f", "--sarif", "f"], b"", "f is an input"),
        (["--baseline", "f"], b"[1]", "f is not a baseline"),
        (["--baseline", "absent"], b"", "cannot read absent"),
    ],
)
def test_a_bad_file_is_refused_before_the_run(words, content, message):
    Path("f").write_bytes(content)
    result = run(*words)
    assert result.exit_code == 2 and message in result.stderr
    assert Path("f").read_bytes() == content


def test_a_gate_refuses_what_is_no_finding():
    with pytest.raises(etdist.InputError, match="expected findings"):
        etdist.Gate().new(["data race"])


def test_pytest_gathers_a_whole_sessions_findings(tmp_path):
    (tmp_path / "k.c").write_text(SOURCE)
    tests = "def test_it(device): device.launch(device.load('k.c'), [device.alloc(256)], shires=1)"
    words = "--etdist-config=tiny", "--etdist-seeds=2"
    assert "2 passed" in pytest_in(tmp_path, tests, *words, "--etdist-write-baseline=b.json")
    baseline = json.loads((tmp_path / "b.json").read_text())
    del baseline["findings"][0]
    (tmp_path / "b.json").write_text(json.dumps(baseline))
    output = pytest_in(tmp_path, tests, *words, "--etdist-baseline=b.json", "--etdist-sarif=out")
    assert "2 failed" in output
    results = json.loads((tmp_path / "out").read_text())["runs"][0]["results"]
    assert sorted(each["baselineState"] for each in results) == ["new", "unchanged"]
