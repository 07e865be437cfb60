"""The L3 carries over from launch to launch. Here it has 2 MB."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import zstandard
from pytest import approx

import etdist
from etdist import configs
from etdist.driver.l3 import L3Contents
from etdist.jobs.l3 import FoundL3, pack_l3, runs_of, unpack_l3
from etdist.record.file import Record, this_simulator
from memsys.addresses import LINE, USER_DRAM
from memsys.timing.l3 import NO_RUNS, Change, L3Tags, drop, holds
from memsys.timing.records import FIRST_DRAM_LINE

KB, MB = 1 << 10, 1 << 20


class Sweeper:
    def __init__(self, device):
        self.device, self.kernel = device, device.load(Path(__file__).with_name("sweep.c"))

    def launch(self, buffer, *, writes=False, on=None, timing=True, **options):
        args = np.uint64([buffer.address, buffer.nbytes, writes]).tobytes()
        return (on or self.device).launch(self.kernel, args, timing=timing, **options)

    def misses(self, buffer, **options):
        """The part of the buffer that a timed read of it fetches from DRAM."""
        return dram_bytes(self.launch(buffer, **options))[0] / buffer.nbytes


def dram_bytes(run):
    """Those read, and those written."""
    stops = {stop for name, stop in run.timing.stops.items() if name.startswith("m")}
    links = run.timing.links.items()
    return [
        sum(nbytes for hop, nbytes in links if hop[end] in stops and hop[1 - end] not in stops)
        for end in (0, 1)
    ]


@pytest.fixture
def sweeper(chip_with):
    with chip_with(timing={"l3_bytes": 64 * KB}) as device:
        yield Sweeper(device)


def test_an_alloc_that_nothing_touches_changes_no_time(chip):
    sweeper, matrix = Sweeper(chip), chip.upload(bytes(16 * MB))
    before = sweeper.launch(matrix)
    unused = chip.alloc(64 * MB)
    after = [sweeper.launch(matrix).cycles for _ in range(2)]
    assert after == [before.cycles] * 2
    assert len(before.job.l3) < 16 * KB
    for each in matrix, unused:
        each.free()


def test_what_a_launch_has_read_stays_until_it_is_pushed_out(sweeper):
    first, second = (sweeper.device.alloc(size) for size in (MB, 4 * MB))
    misses = [sweeper.misses(each) for each in (first, first, second, first)]
    assert misses == approx([1, 0, 1, 1], abs=0.1)


def test_the_least_recently_used_buffer_goes_first(sweeper):
    first, second = (sweeper.device.upload(bytes(MB)) for _ in range(2))
    sweeper.launch(first)
    sweeper.device.upload(bytes(MB // 2))
    assert sweeper.misses(first) == approx(0, abs=0.05)
    assert sweeper.misses(second) > 0.4


def test_the_hosts_writes_land_in_the_l3_and_its_reads_do_not(sweeper):
    device = sweeper.device
    first, second = device.upload(bytes(MB)), device.upload(bytes(4 * MB))
    device.download(first)
    device.write(first, bytes(MB // 4))
    assert sweeper.misses(first) == approx(0.75, abs=0.05)
    assert sweeper.misses(second) > 0.5


def test_dirty_lines_are_written_back_by_the_launch_that_pushes_them_out(sweeper):
    written, read = sweeper.device.alloc(MB), sweeper.device.alloc(4 * MB)
    assert dram_bytes(sweeper.launch(written, writes=True))[1] < MB / 20
    assert dram_bytes(sweeper.launch(read))[1] == approx(MB, rel=0.1)


def test_so_are_the_lines_of_an_upload(sweeper):
    sweeper.device.upload(bytes(MB))
    assert dram_bytes(sweeper.launch(sweeper.device.alloc(4 * MB)))[1] == approx(MB, rel=0.1)


def test_an_untimed_launch_warms_the_buffers_that_it_is_handed(sweeper):
    handed, other = sweeper.device.alloc(MB // 2), sweeper.device.alloc(MB // 2)
    sweeper.launch(handed, timing=False)
    assert [sweeper.misses(each) for each in (handed, other)] == approx([0, 1], abs=0.05)


def test_a_new_buffer_is_cold_wherever_it_lies(sweeper):
    sweeper.device.upload(bytes(MB)).free()
    assert sweeper.misses(sweeper.device.alloc(MB)) == approx(1, abs=0.05)


def test_a_run_replays_with_the_l3_that_it_found(sweeper, tmp_path):
    buffer = sweeper.device.alloc(MB)
    cold, warm = sweeper.launch(buffer), sweeper.launch(buffer)
    assert warm.cycles < cold.cycles
    for run in cold, warm:
        run.save(tmp_path / "run.etrun")
        again = etdist.replay(tmp_path / "run.etrun")
        assert again.timing == run.timing
        assert sweeper.launch(buffer, replay=again.schedule).timing == run.timing


def test_a_record_without_an_l3_starts_with_its_uploads(sweeper):
    run = sweeper.launch(sweeper.device.upload(bytes(MB)))
    old = Record(run.recording.with_jobs(l3=b""), this_simulator())
    assert etdist.replay(old).timing == run.timing


@pytest.mark.parametrize(
    "packed",
    [
        b"junk",
        zstandard.compress(bytes(5)),
        zstandard.compress(bytes(64 * MB)),
        pack_l3(FoundL3(zstandard.compress(bytes(8)), NO_RUNS)),
        *(
            pack_l3(FoundL3(b"", np.array([[first, first + length, change]])))
            for first, length, change in [
                (0, 1, 0),
                (FIRST_DRAM_LINE, -1, 0),
                (FIRST_DRAM_LINE, 1 << 30, 0),
                (FIRST_DRAM_LINE, 1, 3),
            ]
        ),
    ],
    ids=range(8),
)
def test_a_damaged_l3_is_refused(packed):
    with pytest.raises(etdist.InputError, match="lines in the L3"):
        unpack_l3(packed, configs.load())


@pytest.mark.parametrize("seed", range(5))
@pytest.mark.usefixtures("device")
def test_the_tags_hold_what_a_plain_model_does(seed):
    real, random = configs.load(), np.random.default_rng(seed)
    config = replace(real, timing={**real.timing, "l3_bytes": 1024})
    firsts = FIRST_DRAM_LINE + random.integers(0, 3000, 60)
    runs = np.column_stack([firsts, firsts + random.integers(1, 200, 60), firsts % 3])
    first_tags, tags = L3Tags(config), L3Tags(config)
    sets = [{} for _ in range(tags.state.set_mask + 1)]
    for first, end, change in runs.tolist():
        for line in range(first, end):
            ways = sets[line % len(sets)]
            was_dirty = ways.pop(line, False)
            if change != Change.DROP:
                ways[line] = was_dirty or change == Change.ENTER_DIRTY
            if len(ways) > 4:
                del ways[next(iter(ways))]
    first_tags.change(runs[:30])
    tags.load(first_tags.pack())
    tags.change(runs[30:])
    lines = range(FIRST_DRAM_LINE, FIRST_DRAM_LINE + 3200)
    held = {line: drop(tags.state, line) for line in lines if holds(tags.state, line)}
    assert held == {line: is_dirty for ways in sets for line, is_dirty in ways.items()}


def test_many_small_writes_are_merged_and_push_nothing_out(chip):
    config, size = configs.load(), 20_000 * LINE
    contents, spans = L3Contents(config), [(USER_DRAM, MB), (USER_DRAM + 2 * MB, size)]
    contents.enter(spans[0])
    for offset in range(0, size, LINE):
        contents.enter((spans[1][0] + offset, LINE))
    found = unpack_l3(contents.for_job(set(spans), set(), is_chip_idle=True), config)
    tags = L3Tags(config)
    tags.load(found.tags)
    tags.change(found.changes)
    assert all(holds(tags.state, line) for run in runs_of(spans) for line in range(*run[:2]))
    assert len(found.changes) < 4000
