"""Reports, as a parser and a browser read them."""

import re
import shutil
import subprocess
from collections import Counter
from html.parser import HTMLParser
from pathlib import Path

import numpy as np
import pytest
from click.testing import CliRunner

import etdist
from etdist.cli import main
from etdist.examples.problem import KERNELS as DEMOS
from etdist.sweep import Case, Output, plots, sweep

MARKUP = '<img src=x onerror="alert(1)"></pre></svg><script>alert(2)</script>&amp;{{7*7}}$x^$'
NAME = "<b>&lt;$x^$.c"
RACY = f"""#include <platform.h>
struct arguments {{ float *sums; }};
int64_t entry_point(const struct arguments *args) {{
    args->sums[get_hart_id()] = 3.0f * get_hart_id(); /* {MARKUP} \x1b[2J */
    return 0;
}}"""


class Page(HTMLParser):
    def __init__(self, html):
        super().__init__()
        self.tags, self.links, self._parts = Counter(), [], []
        self.feed(html)
        self.text = " ".join(" ".join(self._parts).split())

    @classmethod
    def at(cls, path):
        return cls(Path(path).read_text(encoding="utf-8"))

    def handle_starttag(self, tag, attributes):
        self.tags[tag] += 1
        self.links += [value for name, value in attributes if name.endswith(("src", "href"))]

    def handle_data(self, data):
        self._parts.append(data)

    @property
    def stands_alone(self):
        is_inert = not self.tags.keys() & {"script", "img", "iframe", "object"}
        return is_inert and all(link.startswith(("#", "data:")) for link in self.links)


def command(*words):
    return CliRunner().invoke(main, words, catch_exceptions=False)


@pytest.fixture(scope="module")
def racy_page(device, tmp_path_factory):
    """Markup is in its file's name, its buffer's name and its source."""
    folder = tmp_path_factory.mktemp("racy")
    (folder / NAME).write_text(RACY)
    sums = device.alloc(64, np.float32, name=MARKUP)
    device.launch(device.load(folder / NAME), [sums], 1, check=True).report(folder / "a.html")
    return folder / "a.html"


def test_a_page_has_every_part_and_text_stays_text(racy_page):
    page = Page.at(racy_page)
    parts = "Verdict", "Roofline", "Traffic on the mesh", "Achieved against peak", "Findings"
    assert all(part in page.text for part in (*parts, "fmul.s", "run again with timing"))
    assert f"/* {MARKUP} \\x1b[2J */" in page.text and page.text.count(MARKUP) > 1
    assert f"{NAME}:4" in page.text
    assert page.stands_alone and page.tags["svg"] == 4 and not page.tags["b"]
    assert "://" not in racy_page.read_text(encoding="utf-8")


@pytest.mark.skipif(not shutil.which("chromium"), reason="needs chromium")
def test_chromium_finds_the_same_page_and_refuses_nothing(racy_page, tmp_path):
    """The page's policy forbids every load, and the browser would log an attempt."""
    isolated = ["unshare", "--net", "--map-root-user"]
    if subprocess.run([*isolated, "true"]).returncode:
        pytest.skip("needs a network namespace")
    flags = "--headless", "--no-sandbox", "--disable-gpu", "--enable-logging=stderr", "--dump-dom"
    words = *isolated, "chromium", *flags, f"--user-data-dir={tmp_path}", racy_page.as_uri()
    browser = subprocess.run(words, capture_output=True, encoding="utf-8", timeout=300, check=True)
    page = Page(browser.stdout)
    assert page.text == Page.at(racy_page).text and page.stands_alone and page.tags["svg"] == 4
    assert ":CONSOLE" not in browser.stderr


def test_a_page_compares_two_runs(launch, tmp_path):
    before, after = launch("scalar"), launch("scalar", fixed=True)
    before.save(tmp_path / "before.etrun")
    after.report(tmp_path / "a.html", against=tmp_path / "before.etrun")
    text, old, new = Page.at(tmp_path / "a.html").text, before.timing, after.timing
    assert f"{old.kernel_seconds * 1e6:.1f} {new.kernel_seconds * 1e6:.1f}" in text
    assert f"{old.kernel_cycles / new.kernel_cycles:.2f}x" in text
    assert re.search("Its verdict: .* one float each", text)
    with pytest.raises(etdist.InputError, match="is an input"):
        after.report(tmp_path / "before.etrun", against=tmp_path / "before.etrun")


def test_run_and_replay_write_the_same_page(empty_folder):
    launch = "run", str(DEMOS / "hello.c"), "--config=tiny", "--record=last.etrun"
    first = command(*launch, "--shires=1", "--report=a.html")
    assert "verdict:" in first.stdout and "a.html: open this report" in first.stderr
    assert command("replay", "last.etrun", "--report=b.html").exit_code == 0
    assert Page.at("a.html").text == Page.at("b.html").text
    command(*launch, "--report=c.html", "--against=last.etrun")
    assert "Harts with work 64 128" in Page.at("c.html").text


def test_a_failed_run_has_a_page_without_a_verdict(empty_folder):
    Path("fault.c").write_text("long entry_point(void) { return *(volatile long *)8; }")
    assert command("run", "fault.c", "--config=tiny", "--report=a.html").exit_code == 1
    text = Page.at("a.html").text
    assert re.search("Findings .*fault.c:1", text) and "Verdict" not in text


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        (["run", "k.c", "--report", "k.c"], "is an input"),
        (["run", "k.c", "--report", "."], "is a folder"),
        (["run", "k.c", "--report", "no/a.html"], "cannot write"),
        (["run", "k.c", "--report", "a.html", "--against", "k.c"], "record"),
        (["run", "k.c", "--report", "a", "--record", "a"], "two outputs"),
        (["sweep", "k.c", "in:a.npy", "--report", "a.npy"], "is an input"),
    ],
)
def test_a_page_that_cannot_be_made_is_refused_before_the_run(empty_folder, words, cause):
    for name in "k.c", "a.npy":
        Path(name).write_text("not a kernel")
    result = command(*words)
    assert result.exit_code == 2 and cause in result.stderr
    assert Path("k.c").read_text() == Path("a.npy").read_text() == "not a kernel"


def test_a_sweep_shows_times_and_looks_into_its_best_point(tmp_path):
    def case(shires, style):
        words, flags = np.arange(1 << 15, dtype=np.uint32), ["-DPACKED"] * (style == MARKUP)
        arguments = [words, words, Output(words.shape, np.uint32), len(words)]
        return Case(DEMOS / "vecadd.c", arguments, flags=flags, expected=[2 * words])

    result = sweep(case, {"style": [MARKUP, "scalar"]}, shires=[1, 2], config="tiny", cores=1)
    figures = plots.draw(result.points)
    times = np.concatenate([line.get_ydata() for line in figures["scaling"].axes[0].lines])
    assert times.tolist() == [point.timing.seconds * 1e6 for point in result.points]
    best = min(result.points, key=lambda point: point.timing.seconds)
    assert best.parameters["style"] == MARKUP
    assert f"{MARKUP}, {best.shires} shire" in figures["mesh"].axes[0].get_title()
    result.report(tmp_path / "a.html")
    page = Page.at(tmp_path / "a.html")
    assert page.stands_alone and best.timing.headline in page.text and "Verdict" in page.text


def watch_two_kernels(device, folder, **options):
    (folder / NAME).write_text(RACY)
    racy, add = device.load(folder / NAME), device.load(DEMOS / "vecadd.c")
    with device.watch(**options) as program:
        words = device.upload(np.zeros(1 << 14, np.uint32))
        device.launch(racy, [device.alloc(64, np.float32)], 1)
        for count in 1 << 14, 1 << 14, 128:
            device.launch(add, [words, words, device.alloc(1 << 14, np.uint32), count], 1)
    return program


def test_a_program_has_its_table_its_timeline_and_its_costliest_launches(device, empty_folder):
    program = watch_two_kernels(device, Path.cwd(), check=True, timing=True)
    program.save("p.etrun")
    assert command("replay", "p.etrun", "--check", "--report=a.html", "--against=p.etrun").exit_code
    page, [add, _] = Page.at("a.html"), program.kernels
    assert f"3 {add.instructions:,} {add.cycles:,} {add.cycles:,} 0" in page.text
    assert (
        f"vecadd.c, launch 2, the last of 2 of its size {program.runs[2].timing.headline}"
        in page.text
    )
    assert page.text.count(NAME) > 3 and page.stands_alone
    assert all(each in page.text for each in ("Timeline", "false sharing", "1.00x as long"))
    program.runs[0].save("one.etrun")
    for record, other in ("p.etrun", "one.etrun"), ("one.etrun", "p.etrun"):
        refusal = command("replay", record, "--report=b.html", f"--against={other}")
        assert refusal.exit_code == 2 and "single launch" in refusal.stderr


@pytest.mark.parametrize("timing", [False, True])
def test_a_long_program_keeps_its_costliest_timed_launches(
    device, empty_folder, monkeypatch, timing
):
    for module in "recorder", "runs":
        monkeypatch.setattr(f"etdist.api.{module}.MOST_LAUNCHES", 1)
    monkeypatch.setattr("etdist.views.program_report.MOST_GROUPS", 1)
    watch_two_kernels(device, Path.cwd(), timing=timing).report("a.html")
    expected = "vecadd.c, launch 2" if timing else "vecadd.c has no verdict, because only a summary"
    assert expected in Page.at("a.html").text
