import struct
from pathlib import Path

import numpy as np
import pytest
from click.testing import CliRunner

from etdist.api.arguments import pack
from etdist.api.calls import placed
from etdist.cli import array_files, main
from etdist.cli.arguments import KernelArguments
from etdist.elf import Elf
from etdist.errors import InputError
from etdist.record.file import load
from etdist.toolchain import compile_kernel

COPY = """
#include <platform.h>
struct A { const float *in; float *out; uint64_t n; };
int64_t entry_point(const struct A *a)
{
    if (!get_hart_id()) for (uint64_t i = 0; i < a->n; i++) a->out[i] = a->in[i];
    return 0;
}
"""
TABLE = np.array([[1, 2.5, -3], [0.1, 1e-20, 6]], np.float32)


@pytest.fixture(autouse=True)
def folder(empty_folder):
    Path("copy.c").write_text(COPY)
    for dtype in ("f4", "f8", "f2", "i4", "i8", "u1"):
        np.save(f"{dtype}.npy", np.abs(TABLE).astype(dtype))
    np.savetxt("a.txt", TABLE)


def etdist(line):
    words = line.split() + ["--config", "tiny"] * (not line.startswith(("replay", "cc")))
    return CliRunner().invoke(main, words, catch_exceptions=False)


def kernel(fields, parameter="struct A *a"):
    entry = f"long entry_point({parameter}) {{ return 0; }}"
    Path("k.c").write_text(f"#include <stdint.h>\nstruct A {{ {fields} }};\n{entry}")
    return Elf.parse(compile_kernel(["k.c"]), "k.c")


def values(fields, words, *parameter):
    return KernelArguments(words.split()).values_for(kernel(fields, *parameter))


@pytest.mark.parametrize(
    ("words", "reason"),
    [
        ("in:f8.npy out:o.npy:f32:6 u64:6", "field in is float *, but this is float64"),
        ("in:i4.npy out:o.npy:f32:6 u64:6", "field in is float *, but this is int32"),
        ("in:u1.npy out:o.npy:f32:6 u64:6", "field in is float *, but this is uint8"),
        ("in:a.txt:f64 out:o.npy:f32:6 u64:6", "give f32 as its type"),
        ("random:u32:6 out:o.npy:f32:6 u64:6", "give f32 as its type"),
        ("in:f4.npy out:o.npy:f64:6 u64:6", "field out is float *, but this is float64"),
        ("in:f4.npy out:o.npy:f32:6", "takes 3 (float *in, float *out, uint64_t n), but got 2"),
        ("in:f4.npy out:o.npy:f32:6 u64:6 u64:7", "too many arguments, from u64:7 on"),
        ("in:f4.npy out:o.npy:f32:6 u32:6", "u32:6: field n is uint64_t; give u64:VALUE"),
        ("in:f4.npy out:o.npy:f32:6 f64:6", "give u64:VALUE"),
        ("in:f4.npy out:o.npy:f32:6 i64:-1", "it holds 0 to"),
        ("in:f4.npy u64:6 out:o.npy:f32:6", "field out is float *; give a buffer"),
        ("in:f4.npy out:o.json:f32:6 u64:6", ".json files are not supported"),
        ("in:f4.npy:f32 out:o.npy:f32:6 u64:6", "has its own type"),
        ("in:a.dat out:o.npy:f32:6 u64:6", "looks like text"),
    ],
)
def test_run_names_the_field_that_does_not_fit(words, reason):
    Path("a.dat").write_text("1 2 3\n4 5 6\n")
    result = etdist(f"run copy.c {words}")
    assert result.exit_code == 2 and reason in result.stderr
    assert not list(Path().glob("o.*"))


@pytest.mark.parametrize("command", ["hunt copy.c", "debug copy.c", "sweep copy.c", "run copy.elf"])
def test_the_other_commands_check_too(command):
    etdist("cc -s copy.c")
    result = etdist(f"{command} in:f8.npy out:o.npy:f32:6 u64:6")
    assert result.exit_code == 2 and "field in is float *, but this is float64" in result.stderr


def test_text_goes_in_and_out_with_every_bit():
    assert etdist("run copy.c in:a.txt out:o.csv:f32:2x3 u64:6 --record r.etrun").exit_code == 0
    assert Path("o.csv").read_text() == "1.0,2.5,-3.0\n0.1,1e-20,6.0\n"
    assert etdist("run copy.c in:o.csv inout:a.txt:o.npy u64:6").exit_code == 0
    np.testing.assert_array_equal(np.load("o.npy"), TABLE, strict=True)
    replay = "replay r.etrun --buffer 1 b.txt --buffer 1 b.tsv:u32 --buffer 1 b.bin"
    assert etdist(replay).exit_code == 0
    np.testing.assert_array_equal(np.loadtxt("b.txt", "f4"), TABLE.ravel())
    assert np.loadtxt("b.tsv", "u4").tobytes() == Path("b.bin").read_bytes() == TABLE.tobytes()


def test_raw_bytes_become_text_as_the_numbers_of_their_field():
    TABLE.tofile("a.bin")
    assert etdist("run copy.c zeros:8 inout:a.bin:o.txt u64:1").exit_code == 0
    assert np.loadtxt("o.txt", "f4").tolist() == [0, *TABLE.ravel()[1:]]


def test_a_pointer_may_lie_anywhere_in_a_packed_struct():
    fields = "const float *in; float *out; uint64_t n; }"
    Path("k.c").write_text(COPY.replace(fields, f"char odd; {fields} __attribute__((packed))"))
    assert etdist("run k.c u8:1 in:a.txt out:o.npy:f32:2x3 u64:6").exit_code == 0
    np.testing.assert_array_equal(np.load("o.npy"), TABLE)


def test_g_keeps_the_variables_for_a_record():
    assert etdist("run copy.c -g zeros:4 zeros:4 u64:0 --record r.etrun").exit_code == 0
    assert b".debug_loclists" in load(Path("r.etrun")).recording.job.kernel.elf.data


def test_the_optimisation_level_reaches_the_compiler():
    Path("k.c").write_text(
        "long entry_point(void) {\n#ifdef __OPTIMIZE_SIZE__\nreturn 0;\n#endif\nreturn -1; }"
    )
    assert (etdist("run k.c -Os").exit_code, etdist("run k.c -O0").exit_code) == (0, 1)
    assert etdist("sweep k.c -O{level} --vary level=s,z --shires 1").exit_code == 0
    assert "give a level" in etdist("run k.c -O9").stderr
    etdist("cc k.c")
    assert "already built" in etdist("run k.elf -O3").stderr


@pytest.mark.parametrize(
    ("fields", "words", "expected"),
    [
        (
            "char a; struct { char b; int c; } s;",
            "u8:1 u8:2 u32:3",
            struct.pack("<b3xb3xi", 1, 2, 3),
        ),
        ("char a; _Alignas(16) short b[2];", "i8:1 i16:-2 i16:3", struct.pack("<b15x2h", 1, -2, 3)),
        ("char a; int b __attribute__((packed));", "u8:1 i32:2", struct.pack("<bi", 1, 2)),
        ("int a : 3, b : 7; _Bool c;", "i32:-1 i32:5 u8:1", b"\x2f\0\1"),
        ("union { int i; float f; }; char c;", "f32:2 u8:1", struct.pack("<fb", 2, 1)),
        (
            "float f; int *p; short rest[];",
            "u32:0x40000000 u64:0 i16:7",
            struct.pack("<fxxxxQh", 2, 0, 7),
        ),
    ],
    ids=["nested", "aligned", "packed", "bit fields", "union", "bits, null and open array"],
)
def test_values_land_at_the_offsets_of_their_fields(fields, words, expected):
    elf = kernel(fields)
    assert pack(values(fields, words), elf).data == expected.ljust(elf.argument_type.size, b"\0")


@pytest.mark.parametrize(
    ("field", "words"),
    [
        ("void *p;", "in:f8.npy in:a.txt:f64"),
        ("const char *p;", "in:f8.npy"),
        ("uint8_t *p;", "in:f4.npy out:o.npy:u64:4"),
        ("uint16_t *p;", "in:f2.npy"),
        ("uint32_t (*p)[3];", "in:i4.npy in:zeros.npy in:copy.bin zeros:4"),
        ("uint64_t address;", "in:f4.npy"),
        ("struct { short scale; char q[32]; } *p;", "in:f4.npy"),
    ],
)
def test_a_field_that_says_little_takes_much(device, field, words):
    np.save("zeros.npy", np.zeros(64, np.uint8))
    Path("copy.bin").write_text(COPY)
    for word in words.split():
        with placed(device, values(field, word)) as (args, _):
            assert pack(args, kernel(field)).buffers == args


def test_buffers_have_the_names_and_types_of_their_fields(device):
    words = "in:a.txt out:o.npy:f16:2x3 zeros:8"
    fields = "float *in; struct { uint16_t *out; } s; int *p;"
    with placed(device, values(fields, words)) as (args, _):
        found = [(each.name, each.dtype, each.shape) for each in args]
    assert found == [("in", "f4", (2, 3)), ("s.out", "f2", (2, 3)), ("p", None, (8,))]


@pytest.mark.parametrize(
    ("fields", "words", "reason"),
    [
        ("uint8_t *p;", "in:i8.npy", "save it as uint8"),
        ("struct { float x, y; } *p;", "in:f8.npy", "save it as float32"),
        ("void *p;", "in:a.txt", "add it, as in a.txt:f32"),
        ("struct { float x[2]; } s;", "f32:1 u32:2", r"field s.x\[1\] is float"),
        ("unsigned a : 3;", "u32:8", "it holds 0 to 7"),
        ("_Bool b;", "u8:2", "it holds 0 to 1"),
        ("int n;", "zeros:4", "give i32:VALUE"),
        ("int8_t *p;", "in:f4.npy", "save it as int8"),
    ],
)
def test_other_fields_refuse_what_does_not_fit(fields, words, reason):
    with pytest.raises(InputError, match=reason):
        values(fields, words)


def test_an_array_of_pointers_takes_any_count_but_not_any_type():
    array, _, number = values("", "in:f4.npy zeros:4 u64:5", "float **a")
    assert (array.name, number) == ("f4", 5)
    with pytest.raises(InputError, match=r"field \[1\] is float \*, but this is float64"):
        values("", "in:f4.npy in:f8.npy", "float **a")


@pytest.mark.parametrize(
    ("name", "text", "dtype", "expected"),
    [
        ("a.CSV", '\ufeff# x,y\r\n"1", 2\r\n,\r\n3,4', "i4", [[1, 2], [3, 4]]),
        ("a.txt", "1.000000e+00\t0x10 18446744073709551615", "u8", [1, 16, 2**64 - 1]),
        ("a.tsv", "-inf\t65504\r", "f2", [-np.inf, 65504]),
        ("a.csv", "1.5;2;\n3;4;", "f4", [[1.5, 2], [3, 4]]),
        ("a.txt", "7", "f4", [7]),
    ],
)
def test_text_is_read_as_people_save_it(name, text, dtype, expected):
    Path(name).write_bytes(text.encode())
    assert array_files.read_text(Path(name), np.dtype(dtype)).tolist() == expected


@pytest.mark.parametrize(
    ("text", "dtype", "reason"),
    [
        (b"x,y\n1,2", "f4", "line 1: 'x,y' .*put # before a header"),
        (b"1,5;2\n3;4", "f4", "'1,5;2' .*a point before decimals"),
        (b"1\n#DIV/0!\n3", "f4", "line 2: '#DIV/0!'"),
        (b"\n1,2\n3", "f4", "line 3 is not as long as line 2"),
        (b"1,,3", "f4", "line 1: '1,,3'"),
        (b"1\n1e39", "f4", "line 2: 1e39 does not fit in float32"),
        (b"256", "u1", "does not fit in uint8"),
        (b"1.5", "i4", "1.5 does not fit in int32"),
        (b"# nothing", "f4", "no numbers"),
        ("1,2".encode("utf-16"), "f4", "UTF-8"),
    ],
)
def test_text_that_is_no_table_of_such_numbers_is_refused(text, dtype, reason):
    Path("a.csv").write_bytes(text)
    with pytest.raises(InputError, match=reason):
        array_files.read_text(Path("a.csv"), np.dtype(dtype))


def test_files_are_laid_in_one_buffer_in_order():
    Path("ones.bin").write_bytes(b"\1" * 40)
    words = "buffer:0x40:0=ones.bin:8=f4.npy buffer:80:0x44=f2.npy:dump.bin u64:16"
    assert etdist(f"run copy.c {words}").exit_code == 0
    copied = b"\1" * 8 + np.abs(TABLE).tobytes() + b"\1" * 8 + bytes(24)
    assert Path("dump.bin").read_bytes() == copied + bytes(4) + np.load("f2.npy").tobytes()


@pytest.mark.parametrize(
    ("word", "reason"),
    [
        ("buffer:32:9=f4.npy", "9=f4.npy: its 24 bytes end past the buffer's 32"),
        ("buffer:32:0=none.bin", "0=none.bin: No such file"),
        ("buffer:32:-1=f4.npy", "'-1' is not a number of bytes"),
        ("buffer:16M", "'16M' is not a number of bytes"),
        ("buffer:0", "a size above 0"),
        ("buffer:0xffffffffffffffffff", "too large"),
        ("buffer:32:f4.npy:out.bin", "write OFFSET=FILE"),
        ("buffer:32:0=a.txt", "text has no type here"),
        ("buffer:32:0=f4.npy:f4.npy", "f4.npy is an input"),
    ],
)
def test_a_buffer_that_cannot_be_laid_out_is_refused(word, reason):
    result = etdist(f"run copy.c {word} zeros:64 u64:0")
    assert result.exit_code == 2 and reason in result.stderr
