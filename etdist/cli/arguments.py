"""A kernel's arguments as words on the command line, such as `u32:5` and `in:a.npy`."""

from __future__ import annotations

import io
import math
import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from etdist.errors import InputError
from etdist.examples.call import Argument, Array, Output, Scratch
from etdist.files import replacing

TYPES: dict[str, np.dtype[Any]] = {
    f"{kind}{8 * size}": np.dtype(f"<{kind}{size}")
    for kind, sizes in (("u", (1, 2, 4, 8)), ("i", (1, 2, 4, 8)), ("f", (2, 4, 8)))
    for size in sizes
}
_FORMS = (
    "u32:5, f32:1.5, in:FILE, out:FILE:TYPE:SHAPE, inout:FILE:RESULT, random:TYPE:SHAPE "
    "or zeros:BYTES"
)


@dataclass
class KernelArguments:
    values: list[Argument] = field(default_factory=list)
    inputs: list[Path] = field(default_factory=list)
    outputs: list[Path] = field(default_factory=list)

    @classmethod
    def parse(cls, words: Sequence[str]) -> KernelArguments:
        arguments = cls()
        for word in words:
            try:
                arguments.values.append(arguments._parse_word(word))
            except InputError as error:
                raise InputError(f"{word}: {error}") from None
        return arguments

    def save(self, arrays: Sequence[Array]) -> None:
        """Write every output that can be written, even if another cannot."""
        failures = []
        for path, array in zip(self.outputs, arrays, strict=True):
            try:
                _write(path, array)
            except InputError as error:
                failures.append(str(error))
        if failures:
            raise InputError("; ".join(failures))

    def _parse_word(self, word: str) -> Argument:
        match word.split(":"):
            case [kind, text] if kind in TYPES:
                return _scalar(kind, text)
            case ["zeros", size]:
                return Scratch(math.prod(_shape(size)))
            case ["random", kind, shape]:
                return _random(_type(kind), _shape(shape), seed=len(self.values))
            case ["in", *name] if name:
                return self._input(":".join(name))
            case ["out", *name, kind, shape] if name:
                self.outputs.append(_path(":".join(name)))
                return Output(_shape(shape), _type(kind))
            case ["inout", name, result]:
                self.outputs.append(_path(result))
                return Output.starting_as(self._input(name))
        raise InputError(f"write an argument like {_FORMS}")

    def _input(self, name: str) -> Array:
        self.inputs.append(_path(name))
        return _read(self.inputs[-1])


def _type(kind: str) -> np.dtype[Any]:
    if kind not in TYPES:
        raise InputError(f"the type must be one of {', '.join(TYPES)}")
    return TYPES[kind]


def _random(dtype: np.dtype[Any], shape: tuple[int, ...], seed: int) -> Array:
    generator = np.random.default_rng(seed)
    try:
        if dtype.kind == "f":
            return generator.standard_normal(shape, np.float32).astype(dtype, copy=False)
        return generator.integers(np.iinfo(dtype).min, np.iinfo(dtype).max, shape, dtype, True)
    except (ValueError, MemoryError):
        raise InputError("too large for this machine's memory") from None


def _scalar(kind: str, text: str) -> np.generic:
    dtype = TYPES[kind]
    try:
        with np.errstate(over="raise"):
            value: np.generic = dtype.type(float(text) if dtype.kind == "f" else _integer(text))
    except ValueError:
        raise InputError(f"not {'a number' if dtype.kind == 'f' else 'a whole number'}") from None
    except (OverflowError, FloatingPointError):
        raise InputError(f"does not fit in {kind}") from None
    return value


def _integer(text: str) -> int:
    return int(text, 0 if re.match(r"\s*[-+]?0[xob]", text, re.IGNORECASE) else 10)


def _shape(text: str) -> tuple[int, ...]:
    if not re.fullmatch(r"[1-9][0-9]{0,11}([x,][1-9][0-9]{0,11})*", text):
        raise InputError("give the size in decimal, such as 1024 or 64x64")
    return tuple(map(int, re.split("[x,]", text)))


def _path(name: str) -> Path:
    if not name:
        raise InputError("the file name is missing")
    # A shell leaves a tilde alone when it follows a colon.
    return Path(name).expanduser() if name.startswith("~/") else Path(name)


def _is_npy(path: Path) -> bool:
    return path.suffix.lower() == ".npy"


def _read(path: Path) -> Array:
    try:
        content = path.read_bytes()
    except OSError as error:
        raise InputError(error.strerror) from None
    if not _is_npy(path):
        if path.suffix.lower() in (".npz", ".csv") or content.startswith(
            np.lib.format.MAGIC_PREFIX
        ):
            raise InputError("this is not raw data; save the array with numpy.save as NAME.npy")
        return np.frombuffer(content, np.uint8)
    try:
        array = np.lib.format.read_array(io.BytesIO(content))
    except ValueError as error:
        raise InputError(f"not a usable .npy file ({error})") from None
    return np.asarray(array, array.dtype.newbyteorder("<"), order="C")


def _write(path: Path, array: Array) -> None:
    with replacing(path) as file:
        if _is_npy(path):
            np.save(file, array)
        else:
            file.write(array.tobytes())
