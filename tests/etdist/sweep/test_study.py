from click.testing import CliRunner

from etdist.bench import study
from etdist.bench.silicon.whole import NAIVE
from etdist.bench.sweep_cases import naive
from etdist.cli import main
from etdist.sweep import sweep


def test_the_study_passes_through_every_quoted_point():
    shapes = {shape for panel in study.PANELS for line in panel for shape in line.shapes}
    assert shapes >= NAIVE.keys()


def test_the_command_plots_and_compares(monkeypatch, tmp_path):
    quoted = [[study.Curve([m], k, n)] for m, k, n in NAIVE]
    monkeypatch.setattr(study, "PANELS", quoted + quoted[:2])
    result = CliRunner().invoke(main, ["sweep", "naive-study", "--plots", str(tmp_path)])
    rows = [line.split() for line in result.stdout.splitlines()]
    [predicted] = [row[7] for row in rows if row[:3] == ["528", "528", "128"]]
    [(card, model, _)] = [row[5:] for row in rows if row[:3] == ["528", "x", "528"]]
    assert (result.exit_code, card) == (0, "273.9")
    assert abs(float(model) - float(predicted)) < 0.1
    assert (tmp_path / "naive-study.png").read_bytes()[1:4] == b"PNG"


def test_the_naive_kernel_drops_tiles_without_all_its_shires():
    [point] = sweep(naive, {"m": 512, "k": 16, "n": 32}, shires=[1]).points
    assert "were left at zero; [16, 0]" in point.failure
