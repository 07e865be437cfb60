"""The disk cache of build products.

An entry is one file, replaced atomically: a line of JSON with the digest of every file that the
product was made from, then the product. So concurrent processes need no lock.
"""

from __future__ import annotations

import functools
import hashlib
import json
import logging
import tempfile
import time
from collections.abc import Callable, Collection, Sequence
from pathlib import Path
from typing import NamedTuple

import platformdirs

from etdist.toolchain.locations import ISA, SDK, TOOLCHAIN, ZIG

log = logging.getLogger(__name__)


class Product(NamedTuple):
    content: bytes
    inputs: Collection[Path] = ()
    """Files whose change, removal or appearance makes the product out of date."""


def fetch(recipe: Sequence[object], build: Callable[[], Product]) -> bytes:
    """The product of this recipe, built only if the cache has no current one."""
    key = _digest(json.dumps([_toolchain_digest(), recipe]).encode())
    entry = platformdirs.user_cache_path("etdist") / "kernels" / key
    content = _read_current(entry)
    if content is not None:
        return content

    started = time.time_ns()
    product = build()
    digests = {str(path.absolute()): _file_digest(path) for path in product.inputs}
    if not any(_changed_since(started, path) for path in product.inputs):
        header = json.dumps({"content": _digest(product.content), "inputs": digests})
        _write(entry, header.encode() + b"\n" + product.content)
    return product.content


def _read_current(entry: Path) -> bytes | None:
    try:
        line, _, content = entry.read_bytes().partition(b"\n")
        header = json.loads(line)
    except (OSError, ValueError):
        return None
    unchanged = all(_file_digest(Path(path)) == was for path, was in header["inputs"].items())
    return content if unchanged and _digest(content) == header["content"] else None


def _write(entry: Path, data: bytes) -> None:
    try:
        entry.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.NamedTemporaryFile(dir=entry.parent, suffix=".part", delete=False) as part:
            part.write(data)
        Path(part.name).replace(entry)
    except OSError as error:
        log.warning("cannot cache a build in %s: %s", entry.parent, error.strerror)


def _changed_since(nanoseconds: int, path: Path) -> bool:
    return path.is_file() and nanoseconds <= path.stat().st_mtime_ns <= time.time_ns()


@functools.cache
def _toolchain_digest() -> str:
    files = [*TOOLCHAIN.glob("*.py"), *ISA.rglob("*.py"), *SDK.rglob("*.*")]
    identity = [str(SDK), str(ZIG), ZIG.stat().st_size, *map(_file_digest, sorted(files))]
    return _digest(json.dumps(identity).encode())


def _file_digest(path: Path) -> str | None:
    try:
        return _digest(path.read_bytes())
    except OSError:
        return None


def _digest(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()[:32]
