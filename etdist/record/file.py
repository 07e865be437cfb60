"""The record file, written and read a part at a time. docs/records.md has the format."""

import functools
import importlib.metadata
import io
import itertools
from collections.abc import Iterator
from pathlib import Path
from types import MappingProxyType
from typing import BinaryIO, NamedTuple

import msgpack
import numpy as np
import zstandard

from etdist.engines import runtime
from etdist.errors import InputError
from etdist.host.files import replacing
from etdist.jobs.ledger import Ledger
from etdist.jobs.recording import Recording
from etdist.record import describing, fields, reading, upgrading
from etdist.record.unordered import UnorderedRaces, describe_races, read_races
from memsys.addresses import EXTENT
from memsys.storage.store import Bytes, Extents, Store
from noc.config import Config

FORMAT = 3
MAGIC = b"\x94" + msgpack.packb("etdist record")  # an array of four, and its first item
NUMBER = np.dtype("<i8")
LEG_SHIFT = 32  # an extent's number has its leg above that
PART_EXTENTS = 16
MOST_PART_BYTES = PART_EXTENTS * (NUMBER.itemsize + EXTENT)
BLOB_PART_BYTES = PART_EXTENTS * EXTENT
MOST_HEADER_BYTES = (1 << 31) - 1


class Record(NamedTuple):
    recording: Recording
    simulator: str
    ledger: Ledger | None = None  # of a program
    unordered: UnorderedRaces = MappingProxyType({})


@functools.cache
def this_simulator() -> str:
    return f"etdist {importlib.metadata.version('etdist')} ({runtime.source_digest()[:12]})"


def save(source: Record | Recording, path: Path) -> None:
    with replacing(path) as file:
        write(source, file)


def load(path: Path) -> Record:
    try:
        with path.open("rb") as file:
            record = read(file)
        if any(leg.log is None for leg in record.recording.legs):
            raise InputError("is damaged: it has no log")
        return record
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}") from None
    except ValueError as error:
        raise InputError(f"cannot read {path!r}: {error}") from None
    except InputError as error:
        raise InputError(f"{path} {error}") from None


def write(source: Record | Recording, file: BinaryIO) -> None:
    record = source if isinstance(source, Record) else Record(source, this_simulator())
    recording, simulator, ledger, unordered = record
    packer, compressor = msgpack.Packer(), zstandard.ZstdCompressor(1, write_checksum=True)
    header, blobs = describing.describe(recording, ledger)
    described = packer.pack(
        {"simulator": simulator, **header, "unordered": describe_races(unordered)}
    )
    if len(described) > MOST_HEADER_BYTES:
        raise InputError("the run's schedule is too long for a record")
    memories = [recording.memory, *(leg.writes for leg in recording.legs[1:])]
    parts = -(-sum(len(each.numbers) for each in memories) // PART_EXTENTS)
    file.write(MAGIC + packer.pack(FORMAT) + packer.pack(compressor.compress(described)))
    file.write(packer.pack_array_header(_blob_parts(header["blobs"]) + parts))
    file.writelines(packer.pack(compressor.compress(part)) for part in _cut(blobs))
    extents = (
        (leg << LEG_SHIFT | number, data)
        for leg, memory in enumerate(memories)
        for number, data in memory
    )
    for _ in range(parts):
        numbers, data = zip(*itertools.islice(extents, PART_EXTENTS), strict=True)
        part = b"".join([np.array(numbers, NUMBER).data, *data])
        file.write(packer.pack(compressor.compress(part)))


def _blob_parts(sizes: list[int]) -> int:
    return -(-sum(sizes) // BLOB_PART_BYTES)


def _cut(blobs: list[bytes]) -> Iterator[bytearray]:
    """Small blobs share a part, and so are compressed together."""
    part = bytearray()
    for blob in blobs:
        rest = memoryview(blob)
        while len(rest) >= (room := BLOB_PART_BYTES - len(part)):
            yield part + rest[:room]
            part, rest = bytearray(), rest[room:]
        part += rest
    if part:
        yield part


def read(file: BinaryIO) -> Record:
    """Raises InputError, with a message that goes after the file's name."""
    start = file.read(len(MAGIC))
    if start != MAGIC:
        is_cut = start and MAGIC.startswith(start)
        raise InputError("is cut short" if is_cut else "is not an etdist record")
    items = msgpack.Unpacker(
        file, read_size=1 << 20, max_buffer_size=MOST_HEADER_BYTES, max_array_len=0, max_map_len=0
    )
    try:
        version = items.unpack()
        if type(version) is not int or version < 1:
            raise InputError("it has no format number")
        if version <= FORMAT:
            return _read_body(items, version)
    except msgpack.OutOfData:
        raise InputError("is cut short") from None
    except (InputError, zstandard.ZstdError) as error:
        raise InputError(f"is damaged: {error}") from None
    except (ValueError, msgpack.UnpackException):
        raise InputError("is damaged: it is not the msgpack of a record") from None
    raise InputError(f"has format {version}, and this etdist reads up to {FORMAT}; upgrade it")


def _read_body(items: msgpack.Unpacker, version: int) -> Record:
    header = msgpack.unpackb(_expand(items.unpack(), MOST_HEADER_BYTES))
    simulator = fields.field(header, "simulator", str)
    if version < FORMAT:
        header = upgrading.as_format_3(header)
    if simulator != this_simulator():
        header = upgrading.without_retired_settings(header)
    config = reading.read_config(header)
    runtime.load()
    parts = (_expand(items.unpack(), MOST_PART_BYTES) for _ in range(items.read_array_header()))
    blobs = _read_blobs(parts, fields.counts(header, "blobs"))
    memories = _read_memories(parts, config, len(fields.field(header, "legs", list)))
    if items.read_bytes(1):
        raise InputError("it goes on after its end")
    recording = reading.RecordingReader(header, config, blobs).read(memories)
    ledger = reading.read_ledger(header, recording)
    return Record(recording, simulator, ledger, read_races(header, len(recording.jobs)))


def _read_blobs(parts: Iterator[bytes], sizes: list[int]) -> list[bytes]:
    joined = io.BytesIO()
    joined.writelines(part for _, part in zip(range(_blob_parts(sizes)), parts, strict=False))
    if joined.tell() != sum(sizes):
        raise InputError("its blobs have the wrong size")
    joined.seek(0)
    return [joined.read(size) for size in sizes]


def _expand(frame: object, most: int) -> bytes:
    if not isinstance(frame, bytes):
        raise InputError("a part is not binary")
    stated = zstandard.get_frame_parameters(frame)
    if not stated.has_checksum or stated.content_size > most:
        raise InputError("a part is too large, or has no checksum")
    return zstandard.ZstdDecompressor().decompress(frame, allow_extra_data=False)


def _read_memories(parts: Iterator[bytes], config: Config, legs: int) -> dict[int, Extents]:
    memories = {}
    for leg, extents in itertools.groupby(_extents(parts), lambda each: each[0] >> LEG_SHIFT):
        store = Store(config.dram_bytes)
        for number, data in extents:
            if leg >= legs or (own := number - (leg << LEG_SHIFT)) >= store.table.size:
                raise InputError(f"extent {number} is outside the chip's memory")
            store.write(own * EXTENT, data)
        memories[leg] = store.snapshot()
    return memories


def _extents(parts: Iterator[bytes]) -> Iterator[tuple[int, Bytes]]:
    last = -1
    for part in parts:
        count, rest = divmod(len(part), NUMBER.itemsize + EXTENT)
        if rest:
            raise InputError("a part of its memory has the wrong size")
        extents = np.frombuffer(part, np.uint8, offset=count * NUMBER.itemsize).reshape(-1, EXTENT)
        for number, data in zip(np.frombuffer(part, NUMBER, count).tolist(), extents, strict=True):
            if number <= last:
                raise InputError(f"extent {number} is out of order")
            yield (last := number), data
