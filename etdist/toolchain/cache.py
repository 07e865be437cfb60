"""Build products in the disk cache.

An entry is a line of JSON with the digest of every file that the product was made from, then the
product.
"""

from __future__ import annotations

import functools
import hashlib
import json
import time
from collections.abc import Callable, Collection, Sequence
from pathlib import Path
from typing import NamedTuple

from etdist.host.disk_cache import DiskCache
from etdist.toolchain.locations import ISA, SDK, TOOLCHAIN, ZIG


class Product(NamedTuple):
    content: bytes
    inputs: Collection[Path] = ()
    """Files whose change, removal or appearance makes the product out of date."""
    is_repeatable: bool = True
    """False if the inputs may not be all that it depends on. Then it is not kept."""


def fetch(recipe: Sequence[object], build: Callable[[], Product]) -> bytes:
    """The product of this recipe, built only if the cache has no current one."""
    cache, key = DiskCache(_toolchain_digest()), json.dumps(recipe)
    if entry := cache.get(key):
        line, _, content = entry.partition(b"\n")
        if all(_file_digest(Path(path)) == was for path, was in json.loads(line).items()):
            return content

    started = time.time_ns()
    product = build()
    digests = {str(path.absolute()): _file_digest(path) for path in product.inputs}
    if product.is_repeatable and not any(_changed_since(started, path) for path in product.inputs):
        cache.put(key, json.dumps(digests).encode() + b"\n" + product.content)
    return product.content


def _changed_since(nanoseconds: int, path: Path) -> bool:
    return path.is_file() and nanoseconds <= path.stat().st_mtime_ns <= time.time_ns()


@functools.cache
def _toolchain_digest() -> str:
    files = [*TOOLCHAIN.rglob("*.py"), *ISA.rglob("*.py"), *SDK.rglob("*.*")]
    identity = [str(SDK), str(ZIG), ZIG.stat().st_size, *map(_file_digest, sorted(files))]
    return _digest(json.dumps(identity).encode())


def _file_digest(path: Path) -> str | None:
    try:
        return _digest(path.read_bytes())
    except IsADirectoryError:
        return "folder"
    except OSError:
        return None


def _digest(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()[:32]
