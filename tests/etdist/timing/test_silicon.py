"""`etdist bench --silicon` keeps calibration and prediction apart."""

import json

import pytest
from click.testing import CliRunner

from etdist import cli
from etdist.bench.silicon import table
from etdist.bench.silicon.rig import Benchmark, set_a_third_aside


@pytest.fixture
def made_up(monkeypatch):
    """Pairs of a card's figure and a model's. Only the last two rank wrongly."""
    pairs = [(100, 100), (200, 210), (150, 120), (1000, 1000), (2000, 2000), (2500, 1500)]
    figures = [Benchmark(f"{card}", "us", card, lambda _, x=model: x) for card, model in pairs]
    monkeypatch.setattr(table, "GROUPS", {"group": set_a_third_aside(figures)})


@pytest.mark.usefixtures("made_up")
def test_each_part_has_its_own_errors_and_ranking():
    parts = json.loads(CliRunner().invoke(cli.main, ["bench", "--silicon", "--json"]).stdout)
    keys = "median_error", "worst_error", "pairs_in_order", "pairs"
    assert [parts["calibration"][key] for key in keys] == pytest.approx([0, 0.05, 2, 2])
    assert [parts["prediction"][key] for key in keys] == pytest.approx([0.3, 0.4, 3, 4])
    text = CliRunner().invoke(cli.main, ["bench", "--silicon"]).stdout
    assert "worst 40%; 1 of 2 are within 25%\n3 of 4 pairs" in text.split("Prediction.")[1]


def test_the_figures_that_are_set_aside_stay_the_same():
    """A move flatters the prediction, so docs/accuracy.md gives the error of each that moved."""
    places = {
        group: [n for n, each in enumerate(benchmarks) if each.is_set_aside]
        for group, benchmarks in table.GROUPS.items()
    }
    assert {group: found for group, found in places.items() if found} == {
        "tensor-load": [3, 4, 5, 6],
        "stride": [2, 5, 8, 11, 12, 13],
        "link": [2, 5, 8, 11],
        "gather": [*range(2, 45, 3), *range(48, 73)],
        "saturation": [5],
    }
