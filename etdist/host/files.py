"""Users' files. An output never replaces an input, and an old one stays until the new is whole."""

from __future__ import annotations

import contextlib
import json
import os
import secrets
import shutil
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import BinaryIO

from etdist.errors import InputError
from etdist.host.suffixes import HEADER_LANGUAGES, SOURCE_SUFFIXES

# A build also reads files that the command line does not name.
_SOURCE_LIKE = (*SOURCE_SUFFIXES, *HEADER_LANGUAGES, ".ld")


def check_outputs(
    outputs: Sequence[Path], inputs: Sequence[Path], generated: Sequence[str] = ()
) -> None:
    """Refuse, before any work is done, outputs that would destroy a file or could not be saved.

    An output may be named like a source only with one of the `generated` suffixes.
    """
    for count, path in enumerate(outputs):
        with _explained(path):
            if path.is_dir():
                raise InputError(f"{path} is a folder; name a file for the output")
            if path.exists() and not os.access(path, os.W_OK):
                raise InputError(f"{path} is read-only")
            if _is_stream(path):
                continue
            if any(_is_same(path, other) for other in inputs):
                raise InputError(f"{path} is an input; give the output another name")
            if path.suffix in _SOURCE_LIKE and path.suffix not in generated:
                raise InputError(f"{path} is named like a source; give the output another name")
            if any(_is_same(path, other) for other in outputs[:count]):
                raise InputError(f"{path} is named for two outputs")
            with _draft(path):
                pass


def read_text(path: Path) -> str:
    try:
        return path.read_text(encoding="utf-8-sig")
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}") from None
    except ValueError:
        raise InputError(f"cannot read {path}: it is not UTF-8 text") from None


def write_json(path: Path, value: object) -> None:
    with replacing(path) as file:
        file.write(json.dumps(value, indent=2).encode() + b"\n")


def make_folder(path: Path) -> None:
    with _explained(path):
        path.mkdir(parents=True, exist_ok=True)
        with _draft(path / "any file"):
            pass


def copy_files(sources: Sequence[Path], folder: Path) -> None:
    """Copy all or, if one would replace a file that differs, none."""
    make_folder(folder)
    contents = {folder / source.name: source.read_bytes() for source in sources}
    for path, content in contents.items():
        with _explained(path):
            if path.exists() and path.read_bytes() != content:
                raise InputError(f"{path} exists, and differs from the copy; name another folder")
    for path, content in contents.items():
        with replacing(path) as file:
            file.write(content)


@contextlib.contextmanager
def replacing(path: Path) -> Iterator[BinaryIO]:
    with _explained(path):
        if _is_stream(path):
            with path.open("wb") as file:
                yield file
            return
        with _draft(path) as draft:
            with draft.open("wb") as file:
                yield file
            if path.exists():
                shutil.copymode(path, draft)
            draft.replace(path.resolve())


@contextlib.contextmanager
def _draft(path: Path) -> Iterator[Path]:
    draft = path.resolve().with_name(f".etdist-{secrets.token_hex(8)}")
    draft.touch(exist_ok=False)
    try:
        yield draft
    finally:
        draft.unlink(missing_ok=True)


@contextlib.contextmanager
def _explained(path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise InputError(f"cannot write {path}: {error.strerror or error}") from None


def _is_stream(path: Path) -> bool:
    return path.exists() and not path.is_file()


def _is_same(a: Path, b: Path) -> bool:
    return a.samefile(b) if a.exists() and b.exists() else a.resolve() == b.resolve()
