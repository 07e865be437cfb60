import json
import shlex
from pathlib import Path

import pytest
from click.testing import CliRunner

from etdist.cli import main
from etdist.examples.problem import KERNELS

RACE = "run", KERNELS / "race.c", "--config", "tiny", "out:out.npy:u32:2048"


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def etdist(*words):
    return CliRunner().invoke(main, list(map(str, words)), catch_exceptions=False)


def test_findings_fail_a_run_and_end_with_a_command_that_repeats_them():
    first = etdist(*RACE, "u64:1", "--check")
    assert first.exit_code == 1 and "race: false sharing" in first.stdout
    assert Path("out.npy").exists()
    command = first.stdout.split("replay:")[-1].strip()
    assert command == "etdist replay race.etrun --check"
    second = etdist(*shlex.split(command)[1:])
    assert (second.exit_code, second.stdout) == (1, first.stdout)
    assert max(map(len, first.stdout.splitlines())) <= 100
    assert etdist("replay", "race.etrun").exit_code == 0


def test_a_clean_run_succeeds_and_leaves_no_record():
    result = etdist(*RACE, "u64:16", "--json")
    assert result.exit_code == 0 and json.loads(result.stdout)["races"] == []
    assert not list(Path().glob("*.etrun"))


def test_json_has_the_findings_of_a_demo():
    result = etdist("demo", "hello", "race", "--config", "tiny", "--json")
    [race] = json.loads(result.stdout)["races"]
    assert result.exit_code == 1 and race["kind"] == "false sharing"
    again = json.loads(etdist(*shlex.split(race["replay"])[1:], "--json").stdout)
    assert again["races"] == [race]


def test_json_has_the_error_and_the_prints_of_a_failed_run():
    Path("k.c").write_text(
        '#include <etsoc/common/utils.h>\nlong entry_point(void) { et_printf("hi"); return -1; }'
    )
    result = etdist("run", "k.c", "--config", "tiny", "--json")
    report = json.loads(result.stdout)
    assert result.exit_code == 1 and "returned the error -1" in report["error"]
    assert report["prints"][0] == {"hart": 0, "text": "hi"}


def test_names_in_a_kernel_cannot_steer_the_terminal():
    Path("k.c").write_text("volatile int abcdefgh;\nlong entry_point(void) { return ++abcdefgh; }")
    etdist("cc", "k.c", "-o", "k.elf")
    Path("k.elf").write_bytes(Path("k.elf").read_bytes().replace(b"abcdefgh", b"\x1b[2J\nbad"))
    report = etdist("run", "k.elf", "--config", "tiny", "--check").stdout
    assert r"race: data race: \x1b[2J bad (4 bytes" in report


@pytest.mark.parametrize("seed", [[], ["--seed", 1]])
def test_no_other_demo_has_a_finding(seed):
    demos = "hello", "vecadd", "matmul", "reduce", "gemm", "attention"
    result = etdist("demo", *demos, "--config", "small", "--check", *seed)
    assert result.exit_code == 0, result.output


def test_bench_prints_the_cost_of_checking():
    result = etdist("bench", "barrier", "--scale", 0.02, "--repeat", 1, "--check")
    assert result.exit_code == 0 and "--check costs" in result.stdout


def test_the_walk_through_in_the_manual_is_true():
    manual = (Path(__file__).parents[2] / "docs/races.md").read_text()
    source = manual.split("```c\n")[1].split("```")[0]
    command, report = manual.split("```text\n$ etdist ")[1].split("```")[0].split("\n", 1)
    Path("handoff.c").write_text(source)
    assert etdist(*command.split()).stdout.strip() == report.strip()
    Path("handoff.c").write_text(source.replace("atomic_store", "WAIT_CACHEOPS atomic_store"))
    assert etdist(*command.split()).exit_code == 0
