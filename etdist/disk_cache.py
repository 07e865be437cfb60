"""Compiled code on disk. A damaged entry is a missing one, and processes can share the folder."""

import contextlib
import hashlib
import os
import tempfile
from collections.abc import Callable
from pathlib import Path

import platformdirs

from etdist.errors import Error

SIZE_LIMIT = 1 << 30
_DIGEST_BYTES = 32
_room = 0  # how much this process may write before it trims again


def folder() -> Path:
    path = platformdirs.user_cache_path("etdist")
    try:
        path.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise _unwritable(path, error) from None
    return path


class DiskCache:
    def __init__(self, namespace: str) -> None:
        """`namespace` stands for everything that all entries depend on."""
        self._namespace = namespace

    def get(self, key: str) -> bytes | None:
        try:
            path = self._path(key)
            stored = path.read_bytes()
        except (OSError, Error):
            return None
        with contextlib.suppress(OSError):  # a read-only cache still serves
            os.utime(path)
        digest, content = stored[:_DIGEST_BYTES], stored[_DIGEST_BYTES:]
        return content if hashlib.sha256(content).digest() == digest else None

    def put(self, key: str, content: bytes) -> None:
        path = self._path(key)
        try:
            _make_room(path.parent, _DIGEST_BYTES + len(content))
            with tempfile.NamedTemporaryFile(dir=path.parent, delete=False) as part:
                part.write(hashlib.sha256(content).digest() + content)
            Path(part.name).replace(path)
        except OSError as error:
            raise _unwritable(path.parent, error) from None

    def obtain(self, key: str, make: Callable[[], bytes]) -> bytes:
        content = self.get(key)
        if not content:
            self.put(key, content := make())
        return content

    def _path(self, key: str) -> Path:
        return folder() / hashlib.sha256(f"{self._namespace} {key}".encode()).hexdigest()[:40]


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


def _unwritable(path: Path, error: OSError) -> Error:
    return Error(
        f"cannot keep compiled code in {path}: {error.strerror}; set XDG_CACHE_HOME to move it"
    )
