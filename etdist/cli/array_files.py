"""Arrays in files: NumPy's .npy, tables of numbers as text, and raw bytes."""

from __future__ import annotations

import decimal
import io
import math
import re
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from etdist.errors import InputError
from etdist.host.files import replacing

_DELIMITERS = {".csv": ",", ".tsv": "\t", ".tab": "\t", ".txt": None, ".text": None}
# A spreadsheet's errors, such as #DIV/0! and #N/A, stand where a number is missing.
_COMMENT = re.compile(r"#(?!N/A|[A-Z/0]+[!?]).*")
_RAW = (".bin", ".raw")
_OTHER_FORMATS = re.compile(
    r"\.(npz|jsonl?|ya?ml|toml|xml|html?|md|log|hex|xlsx?|ods|parquet|h5|hdf5|mat|pkl|pickle|pth?"
    r"|safetensors|gz|bz2|xz|zip|png|jpe?g)"
)


def is_npy(path: Path) -> bool:
    return path.suffix.lower() == ".npy"


def is_text(path: Path) -> bool:
    return path.suffix.lower() in _DELIMITERS


def check_format(path: Path) -> None:
    if _OTHER_FORMATS.fullmatch(path.suffix.lower()):
        raise InputError(
            f"{path.suffix} files are not supported; use .npy, text in .txt, .csv or .tsv, "
            "or raw bytes in .bin"
        )


def read_binary(path: Path) -> NDArray[Any]:
    """Read a .npy file's array, little-endian and row-major, or any other file's bytes."""
    content = _content(path)
    if is_npy(path):
        try:
            array = np.lib.format.read_array(io.BytesIO(content))
        except ValueError as error:
            raise InputError(f"not a usable .npy file ({error})") from None
        return np.asarray(array, array.dtype.newbyteorder("<"), order="C")
    if content.startswith(np.lib.format.MAGIC_PREFIX):
        raise InputError("this is not raw data; save the array with numpy.save as NAME.npy")
    if path.suffix.lower() not in _RAW and _looks_like_text(content):
        raise InputError(
            "this looks like text; name it .txt, .csv or .tsv to read its numbers, "
            "or .bin to pass its bytes"
        )
    return np.frombuffer(content, np.uint8)


def read_text(path: Path, dtype: np.dtype[Any]) -> NDArray[Any]:
    try:
        lines = _content(path).decode("utf-8-sig").splitlines()
    except UnicodeDecodeError:
        raise InputError("this is not UTF-8 text; save it as UTF-8") from None
    bare = (_COMMENT.sub("", line).rstrip(" \t,;") for line in lines)
    if not (rows := {number: line for number, line in enumerate(bare, 1) if line}):
        raise InputError("the file holds no numbers")
    number = first = next(iter(rows))
    if (delimiter := _DELIMITERS[path.suffix.lower()]) == ",":
        # Spreadsheets also save with semicolons or tabs under this name.
        delimiter = next((each for each in ";,\t" if each in rows[first]), ",")

    def counted() -> Iterator[str]:
        nonlocal number
        for number in rows:
            yield rows[number]

    convert = _converter(dtype)
    try:
        return np.loadtxt(
            counted(), dtype, None, delimiter, converters=convert, quotechar='"', ndmin=1
        )
    except ValueError as error:
        if isinstance(error.__cause__, _Misfit):
            raise InputError(f"line {number}: {error.__cause__}") from None
        if not error.__cause__:
            raise InputError(f"line {number} is not as long as line {first}") from None
        between = {",": "commas", ";": "semicolons", "\t": "tabs", None: "spaces"}[delimiter]
        raise InputError(
            f"line {number}: {rows[number][:60]!r} is not a row of numbers with {between} between "
            f"them and a point before decimals{'; put # before a header' * (number == first)}"
        ) from None


def write(path: Path, array: NDArray[Any]) -> None:
    with replacing(path) as file:
        if is_npy(path):
            np.save(file, array)
        elif is_text(path):
            table = array.reshape(-1, array.shape[-1] if array.ndim > 1 else 1)
            table = table.view(np.uint8) if table.dtype == bool else table
            # A NumPy scalar prints the fewest digits that give its bits back.
            np.savetxt(file, table, "%s", _DELIMITERS[path.suffix.lower()] or " ")
        else:
            file.write(array.tobytes())


def _content(path: Path) -> bytes:
    try:
        return path.read_bytes()
    except OSError as error:
        raise InputError(error.strerror) from None


def _looks_like_text(content: bytes) -> bool:
    """Whether it starts with printable words and separators, which raw numbers hardly ever do."""
    start = content[:4096].decode("utf-8-sig", errors="replace")[:1000]
    words = re.split(r"[\t\n\r ,]+", start)
    return len(words) > 1 and any(words) and "\ufffd" not in start and "".join(words).isprintable()


class _Misfit(ValueError):
    """A number that the type cannot hold."""


def _converter(dtype: np.dtype[Any]) -> Callable[[str], int | float]:
    """Make a number parser. NumPy's rounds 1e39 to infinity, and takes no 1.0e+00 as an integer."""

    def to_float(text: str) -> float:
        value = float(text)
        if abs(value) > largest and "inf" not in text.lower():
            with np.errstate(over="ignore"):
                if math.isinf(dtype.type(value)):
                    raise _Misfit(f"{text.strip()} does not fit in {dtype.name}")
        return value

    def to_integer(text: str) -> int:
        value = int(text, 16) if "x" in text.lower() else decimal.Decimal(text)
        if not least <= value <= most or value != int(value):
            raise _Misfit(f"{text.strip()} does not fit in {dtype.name}")
        return int(value)

    if dtype.kind == "f":
        largest = float(np.finfo(dtype).max)
        return to_float
    least, most = (0, 1) if dtype.kind == "b" else (np.iinfo(dtype).min, np.iinfo(dtype).max)
    return to_integer
