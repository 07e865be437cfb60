"""Reads the C type of a kernel's arguments from DWARF."""

from __future__ import annotations

import contextlib
import io
from collections.abc import Iterator
from typing import Any

from elftools.dwarf.enums import ENUM_DW_ATE
from elftools.elf.elffile import ELFFile

from etdist.elf.entry import ENTRY_FUNCTIONS, TYPE_SECTION
from etdist.elf.lines import read_dwarf
from etdist.elf.types import Array, Enum, Field, Kind, Opaque, Pointer, Scalar, StructType, Type

_KINDS: dict[int, Kind] = {
    ENUM_DW_ATE["DW_ATE_boolean"]: "bool",
    ENUM_DW_ATE["DW_ATE_float"]: "float",
    ENUM_DW_ATE["DW_ATE_signed"]: "signed",
    ENUM_DW_ATE["DW_ATE_signed_char"]: "signed",
}
_LARGEST_TYPE = 1 << 20  # more than a launch can pass
_QUALIFIERS = ("const_type", "volatile_type", "restrict_type", "atomic_type")


def read_argument_type(data: bytes) -> StructType | Array | None:
    """Find what the first parameter of an ELF's entry function points to, if the file tells.

    A function with no parameter takes an empty struct. A pointer to anything but a struct, such as
    `float **`, gives an open array.
    """
    # Damaged DWARF makes pyelftools raise anything, and such a kernel can still run.
    with contextlib.suppress(Exception):
        if (function := _entry_function(ELFFile(io.BytesIO(data)))) is None:
            return None
        parameters = _children(function, "formal_parameter")
        if not parameters:
            # Unless etdist cc has seen the body, assembly in it may read the arguments.
            return StructType("void", 0) if _tag(function) == "subroutine_type" else None
        match _Reader().type_of(parameters[0]):
            case Pointer(element=target) if not _is_sound(target):
                return None
            case Pointer(element=StructType() as target):
                return target
            case Pointer(element=target) if target.size > 1:
                return Array(f"{target.name}[]", target, None)
    return None


def _is_sound(kind: Type) -> bool:
    """Whether a compiler could have laid a type out so. Damaged DWARF can describe anything."""
    match kind:
        case Scalar():
            sizes = {"float": (2, 4, 8, 16), "bool": (1,)}.get(kind.kind, (1, 2, 4, 8, 16))
            return kind.size in sizes
        case Pointer():
            return kind.number is None or _is_sound(kind.number)
        case Array():
            return 0 <= kind.size <= _LARGEST_TYPE and _is_sound(kind.element)
        case StructType():
            return 0 <= kind.size <= _LARGEST_TYPE and all(_fits(f, kind) for f in kind.fields)
    return False


def _fits(part: Field, struct: StructType) -> bool:
    has_name = bool(part.name) or isinstance(part.type, StructType)
    if part.bits is not None and not 0 < len(part.bits) <= 8 * part.type.size:
        return False
    return has_name and _is_sound(part.type) and part.offset >= 0 and part.end <= struct.size


def _entry_function(file: Any) -> Any:
    for name in ENTRY_FUNCTIONS:
        if section := file.get_section_by_name(TYPE_SECTION + name):
            entries = _top_entries(ELFFile(io.BytesIO(section.data())))
            return next((each for each in entries if _tag(each) == "subroutine_type"), None)
    # Another compiler's kernel, if it was built with -g.
    functions = {
        _name(entry): entry
        for entry in _top_entries(file)
        if _tag(entry) == "subprogram" and not _get(entry, "declaration")
    }
    return next((functions[name] for name in ENTRY_FUNCTIONS if name in functions), None)


def _top_entries(file: Any) -> Iterator[Any]:
    for unit in read_dwarf(file).iter_CUs():
        yield from unit.get_top_DIE().iter_children()


class _Reader:
    def __init__(self) -> None:
        self._structs: dict[int, StructType] = {}

    def type_of(self, entry: Any, alias: str = "") -> Type:
        """Read the type of a DWARF entry. A type takes the name of its outermost typedef."""
        if "DW_AT_type" not in entry.attributes:
            return Opaque(alias or "void")
        entry = entry.get_DIE_from_attribute("DW_AT_type")
        name, size = alias or _name(entry), _get(entry, "byte_size", 0)
        match _tag(entry):
            case tag if tag == "typedef" or tag in _QUALIFIERS:
                return self.type_of(entry, name)
            case "base_type" if _get(entry, "encoding") == ENUM_DW_ATE["DW_ATE_complex_float"]:
                return Array(name, Scalar(f"{name} part", size // 2, "float"), 2)
            case "base_type" if _name(entry) == "__bf16":  # NumPy holds these only as bits
                return Scalar(name, size, "unsigned")
            case "base_type":
                kind = _KINDS.get(_get(entry, "encoding"), "unsigned")
                return Scalar(name, size, kind, is_plain_char=_name(entry) == "char")
            case "enumeration_type":
                return self._enum(entry, name or "enum", size)
            case "pointer_type" | "reference_type" | "rvalue_reference_type":
                element = self.type_of(entry)
                name = name or f"{element.name} *".replace("* *", "**")
                return Pointer(name, element)
            case "array_type":
                return self._array(entry)
            case "structure_type" | "class_type" | "union_type" if not _get(entry, "declaration"):
                return self._structs.get(entry.offset) or self._struct(entry, name, size)
            case "ptr_to_member_type" | "unspecified_type":
                return Pointer(name or "pointer to a member", Opaque("void"))
        return Opaque(name or "function", size)

    def _enum(self, entry: Any, name: str, size: int) -> Enum:
        values = {_name(each): _get(each, "const_value") for each in _children(entry, "enumerator")}
        base = self.type_of(entry)
        return Enum(name, size, base.kind if isinstance(base, Scalar) else "signed", values)

    def _array(self, entry: Any) -> Type:
        array = self.type_of(entry)
        stem, suffix = array.name, ""
        for bounds in reversed(_children(entry, "subrange_type")):
            last = _get(bounds, "upper_bound")
            count = _get(bounds, "count", None if last is None else last + 1) or None
            suffix = f"[{count or ''}]{suffix}"
            array = Array(stem + suffix, array, count)
        return array

    def _struct(self, entry: Any, name: str, size: int) -> StructType:
        is_union = _tag(entry) == "union_type"
        struct = StructType(name or ("union" if is_union else "struct"), size, is_union)
        self._structs[entry.offset] = struct
        members = _children(entry, "inheritance", "member")
        # Neither a static member nor a virtual base has an offset.
        placed = (m for m in members if not _get(m, "declaration") and not _get(m, "virtuality"))
        struct.fields += map(self._field, placed)
        return struct

    def _field(self, member: Any) -> Field:
        name, kind = _name(member), self.type_of(member)
        offset = int(_get(member, "data_member_location", 0))
        if (width := _get(member, "bit_size")) is None:
            return Field(name, offset, kind)
        first = _get(member, "data_bit_offset", 8 * offset)
        # Before DWARF 5, compilers count down from the top of the storage unit.
        if (from_top := _get(member, "bit_offset")) is not None:
            first += 8 * _get(member, "byte_size", kind.size) - from_top - width
        return Field(name, first // 8, kind, range(first % 8, first % 8 + width))


def _tag(entry: Any) -> str:
    return str(entry.tag).removeprefix("DW_TAG_")


def _children(entry: Any, *tags: str) -> list[Any]:
    return [child for child in entry.iter_children() if _tag(child) in tags]


def _get(entry: Any, name: str, default: Any = None) -> Any:
    attribute = entry.attributes.get(f"DW_AT_{name}")
    return default if attribute is None else attribute.value


def _name(entry: Any) -> str:
    return bytes(_get(entry, "name", b"")).decode(errors="replace")
