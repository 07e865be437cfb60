"""A kernel's arguments as words on the command line, such as `u32:5` and `in:a.npy`."""

from __future__ import annotations

import contextlib
import math
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from etdist.api.calls import Argument, Input, Output, Scratch
from etdist.api.conversions import Mismatch, check_memory
from etdist.api.initializers import match
from etdist.cli import array_files, fields
from etdist.elf import Elf
from etdist.elf.types import Field, Scalar
from etdist.errors import InputError
from etdist.host.values import view_as

TYPES: dict[str, np.dtype[Any]] = {
    f"{kind}{8 * size}": np.dtype(f"<{kind}{size}")
    for kind, sizes in (("u", (1, 2, 4, 8)), ("i", (1, 2, 4, 8)), ("f", (2, 4, 8)))
    for size in sizes
}
_FORMS = (
    "u32:5, f32:1.5, in:FILE, out:FILE:TYPE:SHAPE, inout:FILE:RESULT, random:TYPE:SHAPE, "
    "zeros:BYTES or buffer:BYTES:OFFSET=FILE:RESULT"
)


class File(NamedTuple):
    """A file of numbers. Text and raw bytes have no type, so the name may give one: `a.csv:f32`."""

    path: Path
    dtype: np.dtype[Any] | None = None

    @classmethod
    def parse(cls, text: str) -> File:
        name, colon, kind = text.rpartition(":")
        if not colon or kind not in TYPES or Path(text).exists():
            return cls(_path(text))
        return cls(_path(name), TYPES[kind])

    def number_type(self, field: Field | None) -> np.dtype[Any]:
        """The type of the numbers in the file, when this field points to them."""
        if self.dtype is not None:
            return self.dtype
        if (element := fields.element_of(field)) and not element.is_plain_char:
            return element.dtype
        raise InputError(
            f"the kernel does not tell the type of the numbers; add it, as in {self.path}:f32, "
            "or use .bin for raw bytes"
        )


@dataclass(frozen=True, repr=False)
class _Word:
    text: str
    value: np.generic | Input | Output | Scratch | None = (
        None  # text is read once its field is known
    )
    source: File | None = None
    result: Path | None = None
    parts: tuple[Path, ...] = ()  # the files that are laid in a `buffer:`

    def __repr__(self) -> str:
        return self.text

    def argument_for(self, field: Field | None) -> Argument:
        """Refuses a word that does not suit the field. A buffer takes the field's name."""
        if isinstance(self.value, np.generic):
            is_hexadecimal = "x" in self.text.lower()
            return fields.scalar_for(field, self.value, is_hexadecimal) if field else self.value
        if field:
            check_memory(field, None)
        plan = self._read(self.source, field) if self.source else self.value
        assert plan is not None
        plan = replace(plan, name=self._name(field))
        if not field or isinstance(plan, Scratch):
            return plan
        dtype = plan.array.dtype if isinstance(plan, Input) else np.dtype(plan.dtype)
        try:
            check_memory(field, dtype)
        except Mismatch as mismatch:
            element = fields.element_of(field)
            assert element
            if not self._is_raw(dtype, element):
                raise InputError(f"{mismatch.complaint}; {self._advice(element)}") from None
            return replace(plan, is_raw=True)
        return plan

    @property
    def _is_npy(self) -> bool:
        return self.source is not None and array_files.is_npy(self.source.path)

    def _name(self, field: Field | None) -> str:
        """An array of pointers, or an ELF with no types, has no names, so the file gives one."""
        if field and field.name[0] != "[":
            return field.name
        path = self.result or (self.source and self.source.path)
        return path.stem if path else ""

    def _read(self, source: File, field: Field | None) -> Input | Output:
        content = self._content(source, field)
        return Output.starting_as(content) if self.result else Input(content)

    def _content(self, source: File, field: Field | None) -> NDArray[Any]:
        if not isinstance(self.value, Input):
            return array_files.read_text(source.path, source.number_type(field))
        array, to_text = self.value.array, self.result and array_files.is_text(self.result)
        if self._is_npy:
            if to_text and array.dtype.kind not in "biuf":
                raise InputError(f"{array.dtype} cannot be written as text; use .npy")
            return array
        if source.dtype is None and not to_text:
            return array
        return view_as(array, source.number_type(field))

    def _is_raw(self, dtype: np.dtype[Any], element: Scalar) -> bool:
        """Whether the buffer is meant as bytes, though its type is not the field's."""
        if not self._is_npy:
            return dtype == np.uint8 or element.size == 1
        # Zero bytes are the zeros of every type.
        return isinstance(self.value, Input) and dtype == np.uint8 and not self.value.array.any()

    def _advice(self, element: Scalar) -> str:
        if self._is_npy:
            return f"save it as {element.dtype.name}, with astype, or with view to keep its bits"
        return f"give {fields.short_name(element.dtype)} as its type"


class KernelArguments:
    def __init__(self, texts: Sequence[str]) -> None:
        self._words = []
        for number, text in enumerate(texts):
            with _blaming(text):
                self._words.append(_parse_word(text, seed=number))
        self.inputs = [word.source.path for word in self._words if word.source]
        self.inputs += [path for word in self._words for path in word.parts]
        self.outputs = [word.result for word in self._words if word.result]

    def values_for(self, kernel: Elf) -> list[Argument]:
        """Turn the words into arguments. Each must suit its field, if the types are known."""
        if not kernel.arguments:
            return [self._argument(None, word) for word in self._words]
        return match(kernel.arguments, self._words, self._argument)

    def save(self, arrays: Sequence[NDArray[Any]]) -> None:
        save_all(self.outputs, arrays)

    @staticmethod
    def _argument(field: Field | None, word: _Word) -> Argument:
        with _blaming(word.text):
            try:
                return word.argument_for(field)
            except Mismatch:
                assert field
                raise InputError(f"{field}; {fields.advice_for(field)}") from None


def save_all(paths: Sequence[Path], arrays: Sequence[NDArray[Any]]) -> None:
    """Write every output that can be written, even if another cannot."""
    failures = []
    for path, array in zip(paths, arrays, strict=True):
        try:
            array_files.write(path, array)
        except InputError as error:
            failures.append(str(error))
    if failures:
        raise InputError("; ".join(failures))


@contextlib.contextmanager
def _blaming(word: str) -> Iterator[None]:
    try:
        yield
    except InputError as error:
        raise InputError(f"{word}: {error}") from None


def _parse_word(word: str, seed: int) -> _Word:
    match word.split(":"):
        case [kind, text] if kind in TYPES:
            return _Word(word, _scalar(kind, text))
        case ["zeros", size]:
            return _Word(word, Scratch(math.prod(_shape(size))))
        case ["random", kind, shape]:
            return _Word(word, Input(_random(_type(kind), _shape(shape), seed)))
        case ["in", *name] if name:
            return _input(word, File.parse(":".join(name)))
        case ["out", *name, kind, shape] if name:
            return _Word(word, Output(_shape(shape), _type(kind)), result=_path(":".join(name)))
        case ["inout", *name, result] if name and (len(name) == 1 or name[-1] in TYPES):
            return _input(word, File.parse(":".join(name)), _path(result))
        case ["buffer", size, *parts]:
            saved = _path(parts.pop()) if parts and "=" not in parts[-1] else None
            return _buffer(word, _byte_count(size), parts, saved)
    raise InputError(f"write an argument like {_FORMS}")


def _buffer(word: str, size: int, parts: Sequence[str], result: Path | None) -> _Word:
    """Zeros, with files laid over them in order."""
    if not size:
        raise InputError("the buffer needs a size above 0")
    try:
        content, paths = np.zeros(size, np.uint8), []
    except (ValueError, MemoryError):
        raise InputError("too large for this machine's memory") from None
    for part in parts:
        with _blaming(part):
            place, equals, name = part.partition("=")
            if not equals:
                raise InputError("write OFFSET=FILE, as in 0x2000=input.bin")
            offset, path = _byte_count(place), _path(name)
            if array_files.is_text(path):
                raise InputError("text has no type here; use .npy, or raw bytes in .bin")
            data = np.frombuffer(array_files.read_binary(path).tobytes(), np.uint8)
            if offset + data.size > size:
                raise InputError(f"its {data.size:,} bytes end past the buffer's {size:,}")
        content[offset : offset + data.size] = data
        paths.append(path)
    plan = Output.starting_as(content) if result else Input(content)
    return _Word(word, plan, result=result, parts=tuple(paths))


def _byte_count(text: str) -> int:
    if not re.fullmatch(r"[0-9]{1,20}|0x[0-9a-f]+", text, re.IGNORECASE):
        raise InputError(f"{text!r} is not a number of bytes, such as 8192 or 0x2000")
    return _integer(text)


def _input(word: str, source: File, result: Path | None = None) -> _Word:
    if source.dtype is not None and array_files.is_npy(source.path):
        raise InputError("a .npy file has its own type")
    is_text = array_files.is_text(source.path)
    content = None if is_text else Input(array_files.read_binary(source.path))
    return _Word(word, content, source, result)


def _type(kind: str) -> np.dtype[Any]:
    if kind not in TYPES:
        raise InputError(f"the type must be one of {', '.join(TYPES)}")
    return TYPES[kind]


def _random(dtype: np.dtype[Any], shape: tuple[int, ...], seed: int) -> NDArray[Any]:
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
    path = Path(name).expanduser() if name.startswith("~/") else Path(name)
    array_files.check_format(path)
    return path
