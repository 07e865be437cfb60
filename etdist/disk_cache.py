"""Compiled code on disk. A damaged entry is a missing one, and processes can share the folder."""

import contextlib
import functools
import hashlib
import os
import tempfile
from collections.abc import Callable
from pathlib import Path

import platformdirs

from etdist.errors import Error

SIZE_LIMIT = 1 << 30
_DIGEST_BYTES = 32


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
        path = self._path(key)
        try:
            stored = path.read_bytes()
            os.utime(path)
        except OSError:
            return None
        digest, content = stored[:_DIGEST_BYTES], stored[_DIGEST_BYTES:]
        return content if hashlib.sha256(content).digest() == digest else None

    def put(self, key: str, content: bytes) -> None:
        path = self._path(key)
        _trim(path.parent)
        try:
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


@functools.cache
def _trim(path: Path) -> None:
    """Once in a process, drop the entries unused for longest until the rest fit."""
    entries = []
    for entry in os.scandir(path):
        with contextlib.suppress(FileNotFoundError):  # another process is trimming too
            if entry.is_file():
                entries.append((entry.stat().st_mtime, entry.stat().st_size, entry.path))
    total = 0
    for _, size, name in sorted(entries, reverse=True):
        total += size
        if total > SIZE_LIMIT:
            Path(name).unlink(missing_ok=True)


def _unwritable(path: Path, error: OSError) -> Error:
    return Error(
        f"cannot keep compiled code in {path}: {error.strerror}; set XDG_CACHE_HOME to move it"
    )
