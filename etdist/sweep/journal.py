"""Keeps outcomes on disk so that a sweep can resume, each under a digest of its inputs."""

import dataclasses
import functools
import hashlib
import io
import json
from collections.abc import Iterator, Mapping

import numpy as np

import etdist
from etdist.engines import runtime
from etdist.host.disk_cache import DiskCache
from etdist.report.timing import Timing
from etdist.sweep.trials import SweepOutcome, SweepTrial


def key_of(trial: SweepTrial) -> str:
    digest = hashlib.sha256()
    for part in _parts(trial):
        digest.update(len(part).to_bytes(8) + part)
    return digest.hexdigest()


def remember(key: str, outcome: SweepOutcome) -> None:
    if not outcome.is_repeatable:
        return
    timing = outcome.timing and {**vars(outcome.timing), "links": [*outcome.timing.links.items()]}
    head = {**vars(outcome), "timing": timing, "outputs": len(outcome.outputs)}
    content = io.BytesIO()
    content.write(json.dumps(head).encode() + b"\n")
    for output in outcome.outputs:
        np.save(content, output)
    _cache().put(key, content.getvalue())


def recall(key: str) -> SweepOutcome | None:
    if not (stored := _cache().get(key)):
        return None
    content = io.BytesIO(stored)
    head = json.loads(content.readline())
    if timing := head["timing"]:
        links = {(tuple(start), tuple(end)): nbytes for (start, end), nbytes in timing["links"]}
        stops = {name: tuple(stop) for name, stop in timing["stops"].items()}
        head["timing"] = Timing(**timing | {"links": links, "stops": stops})
    return SweepOutcome(**head | {"outputs": [np.load(content) for _ in range(head["outputs"])]})


def _parts(value: object) -> Iterator[bytes]:
    if isinstance(value, np.ndarray | np.generic):
        yield repr((type(value), value.dtype, value.shape)).encode()
        yield value.tobytes()
    elif isinstance(value, list | tuple):
        yield f"{len(value)} items".encode()
        for item in value:
            yield from _parts(item)
    elif isinstance(value, Mapping):
        yield from _parts(sorted(value.items()))
    elif dataclasses.is_dataclass(value):
        yield from _parts(vars(value))
    else:
        yield repr(value).encode()


@functools.cache
def _cache() -> DiskCache:
    return DiskCache(f"sweep {runtime.digest_with(etdist)}")
