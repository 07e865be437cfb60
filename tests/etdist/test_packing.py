import contextlib
import ctypes
import random
import struct

import numpy as np
import pytest

from etdist.api.arguments import pack
from etdist.elf import Elf
from etdist.elf.type_reader import read_argument_type
from etdist.errors import InputError
from etdist.toolchain import compile_kernel

STRUCTS = {
    "plain": "const float *in; float *out; uint32_t n; float scale; uint8_t last;",
    "nested": "char tag; struct { int16_t x[2]; double y; } at[2]; char name[6];",
    "small": "enum { SLOW, FAST = 5 } mode; _Bool on; int low : 3, high : 7; uint16_t half;",
    "either": "union { int32_t whole; float real; }; int16_t rest[];",
    "pointers": """const uint16_t *half; int8_t *small; uint8_t *bytes; uint64_t address;
        const struct { uint16_t scale; int32_t sum; } *blocks; const float (*rows)[3];""",
}
BLOCK = [("scale", "f2"), ("sum", "i4")]
FLOATS = np.ones(4, np.float32)
PLAIN = {"in": None, "out": None, "n": 1, "scale": 2, "last": 3}
POINTERS = dict.fromkeys(["half", "small", "bytes", "blocks", "rows"]) | {"address": 0}
NESTED = struct.pack("<b7x2h4xd2h4xd6s2x", 1, 2, 3, 4, 5, 6, 7, b"ab")


@pytest.fixture(scope="module")
def elves(tmp_path_factory):
    def build(text, parameter="struct A *a"):
        source = tmp_path_factory.mktemp("packing") / "k.c"
        entry = f"long entry_point({parameter}) {{ return 0; }}"
        source.write_text(f"#include <stdint.h>\nstruct A {{ {text} }};\n{entry}")
        return Elf.parse(compile_kernel([source]), "k.c")

    others = {"slots": build("", "uint64_t **args"), "untyped": build("", "void *args")}
    return {name: build(text) for name, text in STRUCTS.items()} | others


class Point(ctypes.Structure):
    _fields_ = (("x", ctypes.c_int16 * 2), ("y", ctypes.c_double))


@pytest.mark.parametrize(
    ("kind", "args", "expected"),
    [
        (
            "plain",
            [None, 1 << 40, np.int64(1), 2, True],
            struct.pack("<QQIfB7x", 0, 1 << 40, 1, 2, 1),
        ),
        ("plain", dict(reversed(PLAIN.items())), struct.pack("<QQIfB7x", 0, 0, 1, 2, 3)),
        ("plain", bytes(25), bytes(25)),
        ("plain", np.arange(5), np.arange(5).tobytes()),
        ("nested", [1, [[[2, 3], 4], {"y": 7, "x": np.array([5, 6])}], "ab"], NESTED),
        ("nested", [1, 2, 3, 4, np.int16([5, 6]), 7, b"ab"], NESTED),
        ("nested", {"tag": 1, "at": [Point((2, 3), 4), (5, 6, 7)], "name": "ab"}, NESTED),
        ("nested", [1, None, None], b"\1".ljust(48, b"\0")),
        ("small", ["FAST", True, -1, 5, np.float16(1)], struct.pack("<IBHxe2x", 5, 1, 0x2F, 1)),
        ("either", [2.0], struct.pack("<f", 2)),
        ("either", [2, 7, 8], struct.pack("<i2h", 2, 7, 8)),
        ("either", {"real": 2, "rest": [7]}, struct.pack("<fh", 2, 7)),
        ("slots", [None, 5, -1], struct.pack("<3q", 0, 5, -1)),
        (
            "untyped",
            [np.uint8(1), [np.int16(2), np.float32(3), np.bool_(1)], np.uint8(4), None],
            struct.pack("<B3xh2xf?3xB7xQ", 1, 2, 3, 1, 4, 0),
        ),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_values_land_where_the_compiler_puts_their_fields(elves, kind, args, expected):
    assert pack(args, elves[kind]).data == expected


@pytest.mark.parametrize(
    ("kind", "args", "reason"),
    [
        ("plain", [None, None, 1], "field scale is missing"),
        ("plain", [*PLAIN.values(), 9], "too many arguments, from 9 on"),
        ("plain", {"in": None}, r"field out \(float \*\) is missing"),
        ("plain", PLAIN | {"count": 1}, "no field 'count'; it has in, out, n"),
        ("plain", PLAIN | {"n": -1}, "field n is uint32_t, and -1 is out of its range"),
        ("plain", PLAIN | {"n": 4.0}, "field n is uint32_t, but this is 4.0"),
        ("plain", PLAIN | {"n": None}, "field n is uint32_t, but this is None"),
        ("plain", PLAIN | {"n": FLOATS}, "field n is uint32_t, but this is a buffer"),
        ("plain", PLAIN | {"scale": 1e39}, "field scale is float, and 1e.39 is out of its range"),
        ("plain", PLAIN | {"scale": "2"}, "field scale is float, but this is '2'"),
        ("plain", PLAIN | {"in": np.ones(4)}, r"field in is float \*, but this is float64"),
        ("plain", PLAIN | {"in": np.array([None])}, "field in .* Python objects"),
        ("plain", PLAIN | {"in": [1.0]}, "field in .* a NumPy array"),
        ("plain", PLAIN | {"in": 64}, "field in .* but this is 64"),
        ("plain", bytes(24), "24 bytes, which leave out field last"),
        ("plain", b"", "leave out field in"),
        ("plain", 5, "args must be a list"),
        ("nested", [1, [[[2], 4]]], r"field at\[0\].x\[1\] is missing"),
        ("nested", {"tag": 1, "at": 0, "name": ""}, "field at is .* give a list"),
        ("nested", [1, bytes(31), ""], r"leave out field at\[1\].y"),
        ("nested", [1, bytes(32), "too long"], "field name .* of 6 bytes, but got 8"),
        ("small", ["QUICK", 0, 0, 0, 0], "field mode .* it has SLOW, FAST"),
        ("small", [0, 2, 0, 0, 0], "field on .* it holds 0 to 1"),
        ("small", [0, 0, 4, 0, 0], "field low is int of 3 bits, .* it holds -4 to 3"),
        ("either", {"whole": 1, "real": 2}, "whole, real share a union"),
        ("either", {}, "whole, real share a union"),
        ("pointers", POINTERS | {"small": FLOATS}, "field small .* float32"),
        ("pointers", POINTERS | {"bytes": np.arange(4)}, "field bytes .* int64"),
        ("pointers", POINTERS | {"blocks": np.zeros(4, BLOCK)}, "field blocks .* align=True"),
        ("untyped", [None, 5], r"args\[1\] is 5, .* NumPy scalar"),
        ("untyped", {"n": np.uint8(1)}, "give a list"),
    ],
)
def test_an_error_names_the_field(elves, kind, args, reason):
    with pytest.raises(InputError, match=reason):
        pack(args, elves[kind])


@pytest.mark.parametrize(
    ("name", "offset", "value"),
    [
        ("half", 0, np.ones(4, np.float16)),
        ("small", 8, np.ones(4, np.uint8)),
        ("small", 8, b"abc"),
        ("bytes", 16, FLOATS),
        ("bytes", 16, bytearray(3)),
        ("bytes", 16, np.broadcast_to(FLOATS, (2, 4))),
        ("address", 24, FLOATS),
        ("blocks", 32, np.zeros(4, np.dtype(BLOCK, align=True))),
        ("rows", 40, FLOATS),
    ],
)
def test_an_array_stands_for_a_pointer(elves, name, offset, value):
    [found] = pack(POINTERS | {name: value}, elves["pointers"]).arrays
    assert (found.name, found.offset) == (name, offset)
    assert found.array.tobytes() == bytes(memoryview(value))


def test_a_buffer_becomes_its_address(elves, device):
    buffer = device.alloc(64)
    packed = pack([buffer, FLOATS], elves["slots"])
    assert packed.data == struct.pack("<QQ", buffer.address, 0) and packed.buffers == [buffer]
    assert packed.arrays[0].name == "args[1]"


@pytest.mark.parametrize("kind", ["nested", "small", "pointers"])
def test_damaged_types_raise_only_input_error(elves, kind, monkeypatch):
    monkeypatch.setattr("etdist.elf.type_cache.argument_type", read_argument_type)
    rng, data, typed = random.Random(0), elves[kind].data, 0
    start = data.index(b"\x7fELF", 1)  # the types are an object file inside the kernel
    for _ in range(150):
        damaged = bytearray(data)
        damaged[start + rng.randrange(64, 500)] = rng.choice([0, 3, 255, rng.randrange(256)])
        elf = Elf.parse(damaged, "k")
        typed += elf.arguments is not None
        for args in (b"", [0] * 8, [FLOATS] * 6, POINTERS):
            with contextlib.suppress(InputError):
                pack(args, elf)
    assert 30 < typed < 150


def test_an_elf_around_code_holds_it_where_it_lies():
    code, address = bytes.fromhex("0100 0100 73000000"), 0x80_0580_1000
    elf = Elf.around(code, address, address + 2, "resident")
    assert (elf.start, elf.entry, elf.image(address)) == (address, address + 2, code)
    assert elf.code == [(address, code)] and elf.argument_type is None
