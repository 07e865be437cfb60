"""Compiled code on disk. A damaged entry is a missing one, and processes can share the folder.

What the disk does not take stays in memory, for as long as the process lives.
"""

import contextlib
import hashlib
import logging
import os
import tempfile
from collections.abc import Callable
from pathlib import Path

import platformdirs

SIZE_LIMIT = 1 << 30
MEMORY_LIMIT = 1 << 28
_DIGEST_BYTES = 32
_room = 0  # how much this process may write before it trims again
_unwritten: dict[str, bytes] = {}
_unwritten_bytes = 0


def folder() -> Path:
    """Raises OSError if there can be none."""
    try:
        path = platformdirs.user_cache_path("etdist")
    except RuntimeError:
        raise OSError("this user has no home folder") from None
    path.mkdir(parents=True, exist_ok=True)
    return path


class DiskCache:
    def __init__(self, namespace: str) -> None:
        """`namespace` stands for everything that all entries depend on."""
        self._namespace = namespace

    def get(self, key: str) -> bytes | None:
        if content := _unwritten.get(name := self._name(key)):
            return content
        try:
            path = folder() / name
            stored = path.read_bytes()
        except OSError:
            return None
        with contextlib.suppress(OSError):  # a read-only cache still serves
            os.utime(path)
        digest, content = stored[:_DIGEST_BYTES], stored[_DIGEST_BYTES:]
        return content if hashlib.sha256(content).digest() == digest else None

    def put(self, key: str, content: bytes) -> None:
        name = self._name(key)
        _unwritten.pop(name, None)
        try:
            _write(folder() / name, hashlib.sha256(content).digest() + content)
        except OSError as error:
            _keep_in_memory(name, content, error)

    def obtain(self, key: str, make: Callable[[], bytes]) -> bytes:
        content = self.get(key)
        if not content:
            self.put(key, content := make())
        return content

    def _name(self, key: str) -> str:
        return hashlib.sha256(f"{self._namespace} {key}".encode()).hexdigest()[:40]


def _write(path: Path, data: bytes) -> None:
    _make_room(path.parent, len(data))
    descriptor, part = tempfile.mkstemp(dir=path.parent)
    try:
        with os.fdopen(descriptor, "wb") as file:
            file.write(data)
        Path(part).replace(path)
    finally:
        Path(part).unlink(missing_ok=True)


def _keep_in_memory(name: str, content: bytes, error: OSError) -> None:
    global _unwritten_bytes
    if not _unwritten_bytes:
        logging.getLogger("etdist").warning(
            "etdist: cannot keep compiled code, so every start is slow (%s); "
            "set XDG_CACHE_HOME to move the cache",
            error,
        )
    _unwritten_bytes += len(content)
    if _unwritten_bytes <= MEMORY_LIMIT:
        _unwritten[name] = content


def _make_room(path: Path, nbytes: int) -> None:
    """Drop the entries unused for longest. A sixteenth is left free, so that this is rare."""
    global _room
    _room -= nbytes
    if _room >= 0:
        return
    _room = SIZE_LIMIT // 16
    entries = []
    for entry in os.scandir(path):
        with contextlib.suppress(FileNotFoundError):  # another process is trimming too
            if entry.is_file():
                entries.append((entry.stat().st_mtime, entry.stat().st_size, entry.path))
    total = nbytes + _room
    for _, size, name in sorted(entries, reverse=True):
        total += size
        if total > SIZE_LIMIT and size:  # an empty file is a lock
            Path(name).unlink(missing_ok=True)
