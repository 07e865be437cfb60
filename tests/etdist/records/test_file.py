import copy
import random
from collections import Counter
from pathlib import Path

import msgpack
import numpy as np
import pytest
import zstandard

import etdist
from etdist.record import file
from noc.messages import SERVICE
from noc.router import LogEvent, Stop

FORMAT_1 = Path(__file__).with_name("format-1.etrun")
JOB = "legs", 0, "starts", 0


def compress(data):
    return zstandard.ZstdCompressor(write_checksum=True).compress(data)


class Parts:
    """A record, taken apart as docs/records.md describes it."""

    def __init__(self, path):
        self.path = path
        self.magic, self.format, header, self.memory = msgpack.unpackb(path.read_bytes())
        self.header = msgpack.unpackb(zstandard.decompress(header))

    @property
    def log(self):
        return np.frombuffer(self.header["legs"][0]["log"], "<i8").reshape(-1, 2)

    def write(self):
        header = compress(msgpack.packb(self.header))
        self.path.write_bytes(msgpack.packb([self.magic, self.format, header, self.memory]))
        return self.path

    def changed(self, keys, value):
        other = copy.deepcopy(self)
        table = other.header
        for key in keys[:-1]:
            table = table[key]
        table[keys[-1]] = value
        return other.write()

    def with_log(self, rows):
        return self.changed(["legs", 0, "log"], np.array(rows, "<i8").tobytes())


@pytest.fixture
def parts(stage, tmp_path):
    stage("tickets").launch(seed=1).save(tmp_path / "r.etrun")
    return Parts(tmp_path / "r.etrun")


def test_a_record_of_the_first_format_still_opens():
    recording, simulator, *_ = file.load(FORMAT_1)
    job = recording.job
    assert simulator.startswith("etdist 0.1.0 (")
    assert (job.config.name, job.shires, job.schedule.seed) == ("tiny", [1], 7)
    [(address, nbytes)] = job.buffers
    assert recording.new_store().read(address - 0x7F_E000_0000, nbytes).tobytes() == b"first format"


@pytest.mark.parametrize(
    ("content", "reason"),
    [
        (b"", "is not an etdist record"),
        (b"\x7fELF" + bytes(99), "is not an etdist record"),
        (b"\x80\x04cos\nsystem\n.", "is not an etdist record"),
        (file.MAGIC[:5], "is cut short"),
        (FORMAT_1.read_bytes()[:-1], "is cut short"),
        (FORMAT_1.read_bytes() + b"\n", "goes on after its end"),
        (file.MAGIC + b"\x04anything", "has format 4, and this etdist reads up to 3"),
        (file.MAGIC + b"\x01\xdd\xff\xff\xff\xff", "is damaged"),
    ],
    ids=range(8),
)
def test_another_file_is_refused(tmp_path, content, reason):
    (tmp_path / "r").write_bytes(content)
    with pytest.raises(etdist.InputError, match=reason):
        etdist.replay(tmp_path / "r")


@pytest.mark.parametrize("path", ["missing.etrun", ".", "a\0b"])
def test_a_path_that_is_no_file_is_refused(path):
    with pytest.raises(etdist.InputError, match="cannot read"):
        etdist.replay(path)


def test_a_failed_save_keeps_the_old_file(stage, tmp_path, monkeypatch):
    def fill_the_disk(_job, opened):
        opened.write(b"half")
        raise OSError(28, "No space left on device")

    run = stage("tickets").launch()
    (tmp_path / "r").write_bytes(b"old")
    monkeypatch.setattr(file, "write", fill_the_disk)
    with pytest.raises(etdist.InputError, match="No space left"):
        run.save(tmp_path / "r")
    assert [path.read_bytes() for path in tmp_path.iterdir()] == [b"old"]


def test_large_memory_is_kept_exactly_and_compressed(stage, tmp_path):
    race = stage("tickets")
    noise = np.random.default_rng(0).integers(0, 256, 3_000_001, np.uint8)
    race.device.upload(noise), race.device.upload(np.ones(1 << 25, np.uint8))
    race.device.alloc(1 << 34)
    race.launch().save(tmp_path / "r")
    assert (tmp_path / "r").stat().st_size < 1.1 * noise.size
    again = etdist.replay(tmp_path / "r")
    assert np.array_equal(again.download(2), noise)
    assert again.download(3).all()


@pytest.mark.parametrize(
    ("entry", "reason"),
    [
        ([LogEvent.START | 2 << 8, 100], "for the shires 0x7, not 0x3"),
        ([LogEvent.START | SERVICE + 1 << 8, 100], "impossible"),
        ([LogEvent.START | -1 << 8, 100], "impossible"),
        ([LogEvent.START, 0], "impossible"),
        ([LogEvent.START, 1 << 40], "impossible"),
        ([3, 100], "impossible"),
        ([LogEvent.ABORT, Stop.NONE], "impossible"),
        ([LogEvent.ABORT, Stop.DIVERGED], "impossible"),
        ([LogEvent.POST, 0], "overlap"),
    ],
)
def test_an_impossible_log_is_refused(parts, entry, reason):
    with pytest.raises(etdist.InputError, match=reason):
        file.load(parts.with_log([entry, *parts.log]))


@pytest.mark.parametrize("numbers", [[-1], [1 << 20], [1 << 62], [5, 5], [6, 5]])
def test_an_impossible_extent_is_refused(parts, numbers):
    parts.memory = [compress(np.array(numbers, "<i8").tobytes() + bytes(len(numbers) << 16))]
    with pytest.raises(etdist.InputError, match=f"extent {numbers[-1]} "):
        file.load(parts.write())


def test_a_part_may_not_expand_without_bound(parts):
    parts.memory = [compress(bytes(file.MOST_PART_BYTES + 1))]
    with pytest.raises(etdist.InputError, match="too large"):
        file.load(parts.write())


@pytest.mark.parametrize(
    ("keys", "value"),
    [
        ([*JOB, "entry", "pc"], 0x80_0580_1002),
        ([*JOB, "entry", "shire_mask"], 0b111),
        ([*JOB, "entry", "stack_bytes"], 0),
        (["kernels", 0, "start"], 0),
        (["config", "l2_bytes"], 1000),
        ([*JOB, "made", 0, 1], 1 << 40),
        ([*JOB, "made", 1, 0], 0x80_0580_0000),
        ([*JOB, "new_buffers"], [[64, 64]]),
        ([*JOB, "l3"], 1),
        (["legs", 0, "edits"], [[1 << 50, 8, 0, 0]]),
        (["legs", 0, "resumes"], [[1, 0]]),
        (["program"], [1]),
        (["blobs"], [5]),
        ([*JOB, "schedule", "windows"], [[40, 0, 1]]),
        ([*JOB, "schedule", "seed"], 1 << 63),
    ],
)
def test_an_impossible_field_is_refused(parts, keys, value):
    with pytest.raises(etdist.InputError, match="is damaged"):
        file.load(parts.changed(keys, value))


def test_a_divergence_names_its_step(parts):
    last_post = np.flatnonzero(parts.log[:, 0] == LogEvent.POST | 1 << 8)[-1]
    starts = parts.log[:last_post, 0][parts.log[:last_post, 0] & 255 == LogEvent.START]
    step = np.flatnonzero(starts == LogEvent.START | 1 << 8)[-1] + 1
    log = parts.log.copy()
    log[last_post, 1] ^= 1 << 40
    with pytest.raises(etdist.Divergence, match=f"step {step} of .*shire 1 "):
        etdist.replay(parts.with_log(log))


def test_a_changed_byte_is_refused_or_means_the_same(parts):
    whole, dice = parts.path.read_bytes(), random.Random(0)
    expected = etdist.replay(parts.path).download(0).tobytes()
    refused = 0
    for place in [*range(40), *dice.sample(range(len(whole)), 150)]:
        parts.path.write_bytes(whole[:place])
        with pytest.raises(etdist.InputError, match="is cut short" if place else "is not"):
            file.load(parts.path)
        damaged = bytearray(whole)
        damaged[place] ^= 1 << dice.randrange(8)
        parts.path.write_bytes(damaged)
        try:
            assert etdist.replay(parts.path).download(0).tobytes() == expected
        except etdist.InputError:
            refused += 1
    assert refused > 180


def fields(value, keys=()):
    if isinstance(value, dict | list):
        for key in value if isinstance(value, dict) else range(len(value)):
            yield [*keys, key]
            yield from fields(value[key], (*keys, key))


def ending(path):
    try:
        etdist.replay(path)
    except etdist.Error as error:
        return type(error).__name__
    return "Run"


def test_any_value_in_any_field_ends_in_a_run_or_an_error(parts):
    values = [None, True, 0, -1, 1, 2**63 - 1, 2**64 - 1, 0.5, "", b"\1", [], [[1]], {"a": 1}]
    endings = Counter(
        ending(parts.changed(keys, value)) for keys in fields(parts.header) for value in values
    )
    assert endings["InputError"] > 5 * endings["Run"] > 0


def test_any_log_ends_in_a_run_or_an_error(parts):
    dice, endings = random.Random(0), Counter()
    for _ in range(150):
        log = parts.log.tolist()
        here, node = dice.randrange(len(log)), dice.choice([0, 1, SERVICE]) << 8
        match dice.randrange(5):
            case 0:
                log.insert(dice.randrange(len(log)), log.pop(here))
            case 1:
                log[here][dice.randrange(2)] ^= 1 << dice.randrange(20)
            case 2:
                log.insert(here, [LogEvent.ABORT, dice.randrange(8)])
            case 3:
                log[here:here] = [[LogEvent.START | node, 1 << dice.randrange(31)], [1 | node, 0]]
            case 4:
                del log[here:]
        endings[ending(parts.with_log(log))] += 1
    assert min(endings["InputError"], endings["Divergence"]) > 20
