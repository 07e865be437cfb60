"""Two demos of the campaign, which takes some minutes in all."""

import pytest

import etdist
from tests.mutants.campaign import Demo, write_mutable_sources
from tests.mutants.equivalents import why_equivalent


@pytest.mark.parametrize(("name", "count"), [("exchange", 12), ("relay", 10)])
def test_every_mutant_is_caught_or_equivalent(tmp_path, name, count):
    sites = write_mutable_sources(tmp_path)
    with etdist.Device("tiny") as device:
        demo = Demo(device, tmp_path, name)
        assert not demo.fails(0, [0], check=True)
        reached = list(filter(demo.reaches, sites))
        assert len(reached) >= count
        assert [s.name for s in reached if not (why_equivalent(name, s) or demo.judge(s))] == []
