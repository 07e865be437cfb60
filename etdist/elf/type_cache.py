"""Keeps kernels' argument types on disk, so that a warm start does not import pyelftools."""

import functools
import hashlib
import pickle
from pathlib import Path

from etdist.elf.entry import TYPE_SECTION
from etdist.elf.types import Array, StructType
from etdist.host.disk_cache import DiskCache

_SECTIONS_WITH_TYPES = (TYPE_SECTION.encode(), b"debug_info")


def argument_type(data: bytes) -> StructType | Array | None:
    """What the ELF with these bytes takes its arguments for, or None if it does not tell."""
    if not any(name in data for name in _SECTIONS_WITH_TYPES):
        return None
    stored = _cache().obtain(hashlib.sha256(data).hexdigest(), lambda: _read(data))
    found: StructType | Array | None = pickle.loads(stored)
    return found


def _read(data: bytes) -> bytes:
    from etdist.elf.type_reader import read_argument_type

    try:
        return pickle.dumps(read_argument_type(data))
    except RecursionError:  # from a chain of a hundred struct types; such a kernel can still run
        return pickle.dumps(None)


@functools.cache
def _cache() -> DiskCache:
    sources = b"".join(path.read_bytes() for path in sorted(Path(__file__).parent.glob("*.py")))
    return DiskCache(f"argument types {hashlib.sha256(sources).hexdigest()}")
