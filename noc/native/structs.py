"""Typed views of host memory, which read the same from Python and from a routine.

A field is a 64-bit integer or a pointer. `Annotated[T, INLINE]` embeds a struct instead, and
`Annotated[Words, 8]` an array.
"""

import contextlib
import ctypes
import functools
import mmap
import sys
from typing import (
    Any,
    ClassVar,
    Generic,
    NamedTuple,
    Self,
    TypeVar,
    get_args,
    get_origin,
)

import numpy as np
from numpy.typing import NDArray

from noc.native.address_space import FLAGS, HEADROOM, require_room

INLINE = 1
WORD = 8
HOST_LINE = 64
HUGE_PAGE = 2 << 20


class View:
    def __init__(self, pointer: int) -> None:
        self.pointer = pointer

    def __index__(self) -> int:
        return self.pointer


class _Numbers(View):
    element: ClassVar[Any]

    def _cell(self, index: int) -> Any:
        return self.element.from_address(self.pointer + index * ctypes.sizeof(self.element))

    def __getitem__(self, index: int) -> int:
        return int(self._cell(index).value)

    def __setitem__(self, index: int, value: int) -> None:
        self._cell(index).value = value


class Words(_Numbers):
    element = ctypes.c_int64


class Counts(_Numbers):
    element = ctypes.c_uint32


class Bytes(_Numbers):
    element = ctypes.c_uint8


Element = TypeVar("Element", bound=View)


class StructArray(View, Generic[Element]):
    """Structs of one type that lie one after another."""

    element: type[Element]

    def __getitem__(self, index: int) -> Element:
        return self.element(self.pointer + index * size_of(self.element))


class StructMember(NamedTuple):
    offset: int
    annotation: Any  # a string names a struct that its module defines later
    is_inline: bool


LAYOUTS: dict[Any, dict[str, StructMember]] = {}
_SIZES: dict[Any, int] = {Words: WORD, Counts: 4, Bytes: 1}


def size_of(kind: Any) -> int:
    """Return the bytes of a struct, or of one element of an array."""
    return _SIZES[get_args(kind)[0] if get_origin(kind) else kind]


def offset_of(struct: Any, path: str) -> int:
    """Return where a field lies. Dots in the path lead into embedded structs."""
    name, _, rest = path.partition(".")
    field = LAYOUTS[struct][name]
    return field.offset + (offset_of(field.annotation, rest) if rest else 0)


def kind_of(struct: Any, name: str) -> Any:
    kind = LAYOUTS[struct][name].annotation
    return getattr(sys.modules[struct.__module__], kind) if isinstance(kind, str) else kind


@functools.cache
def dtype_of(struct: Any) -> np.dtype[np.void]:
    """Return a struct's layout for NumPy, to read many at once. Pointers read as integers."""
    formats: list[Any] = []
    for name, (_, kind, is_inline) in LAYOUTS[struct].items():
        if not is_inline:
            formats.append(np.int64)
        elif kind in LAYOUTS:
            formats.append(dtype_of(kind))
        else:
            element = dtype_of(get_args(kind)[0]) if get_origin(kind) else kind.element
            formats.append((element, get_args(struct.__annotations__[name])[1]))
    names, offsets = [*LAYOUTS[struct]], [each.offset for each in LAYOUTS[struct].values()]
    return np.dtype(
        {"names": names, "formats": formats, "offsets": offsets, "itemsize": size_of(struct)}
    )


def _aligned(offset: int, size: int) -> int:
    return offset + -offset % (HOST_LINE if size >= HOST_LINE else WORD)


def _accessor(struct: Any, name: str) -> property:
    offset, annotation, is_inline = LAYOUTS[struct][name]
    cell = ctypes.c_int64.from_address

    @functools.cache
    def wrapper() -> Any:
        kind = kind_of(struct, name)
        if not get_origin(kind):
            return kind
        return type("StructArray", (StructArray,), {"element": get_args(kind)[0]})

    def get(self: View) -> Any:
        return wrapper()(self.pointer + offset if is_inline else cell(self.pointer + offset).value)

    def get_number(self: View) -> int:
        return cell(self.pointer + offset).value

    def put(self: View, value: Any) -> None:
        cell(self.pointer + offset).value = value

    return property(get_number if annotation is int else get, None if is_inline else put)


class Struct(View):
    def __init_subclass__(cls) -> None:
        LAYOUTS[cls], end = {}, 0
        for name, kind in cls.__annotations__.items():
            is_inline, size = hasattr(kind, "__metadata__"), WORD
            if is_inline:
                kind, count = get_args(kind)
                size = size_of(kind) * count
            LAYOUTS[cls][name] = StructMember(_aligned(end, size), kind, is_inline)
            setattr(cls, name, _accessor(cls, name))
            end = _aligned(end, size) + size
        _SIZES[cls] = _aligned(end, end)

    @classmethod
    def of(cls, **fields: Any) -> Self:
        """Make a struct of plain words, in memory that lasts as long as the view."""
        words = (ctypes.c_int64 * (_SIZES[cls] // WORD))(*[fields[name] for name in LAYOUTS[cls]])
        view = cls(ctypes.addressof(words))
        vars(view)["_words"] = words
        return view


def reserve(nbytes: int, *, huge_pages: bool = False) -> NDArray[np.uint8]:
    """Map zeroed, page-aligned memory that costs only what is touched."""
    alignment = HUGE_PAGE if huge_pages else mmap.PAGESIZE
    require_room(nbytes + HEADROOM)
    mapping = mmap.mmap(-1, nbytes + 2 * alignment, FLAGS)
    with contextlib.suppress(OSError):  # a kernel may have no huge pages
        mapping.madvise(mmap.MADV_HUGEPAGE if huge_pages else mmap.MADV_NOHUGEPAGE)
    memory = np.frombuffer(mapping, np.uint8)
    return memory[-pointer_to(memory) % alignment :][:nbytes]


def pointer_to(array: NDArray[Any]) -> int:
    pointer: int = array.__array_interface__["data"][0]
    return pointer


def borrow(pointer: int, nbytes: int) -> NDArray[np.uint8]:
    """Return an array over memory that something else keeps alive."""
    return np.frombuffer(memoryview((ctypes.c_uint8 * nbytes).from_address(pointer)), np.uint8)
