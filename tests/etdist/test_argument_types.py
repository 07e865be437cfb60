import shutil
import subprocess
import sys

import pytest

from etdist.elf import Elf
from etdist.elf.types import Array, Enum, Opaque, Pointer, Scalar, StructType
from etdist.toolchain import compile_kernel

EVERY_KIND = """
#include <stdbool.h>
#include <stdint.h>
typedef struct arguments {
    const float *restrict in;
    void *any;
    struct { int16_t x; double y; } point;
    uint8_t grid[2][3];
    enum mode { SLOW, FAST = 5 } mode;
    bool flag;
    unsigned low : 3, high : 9;
    union { int32_t whole; float real; };
    struct arguments *next;
    struct hidden *handle;
    uint32_t rest[];
} arguments;
long entry_point(const arguments *args) { return args->flag; }
"""
PAIR = "struct pair { float *values; int count; };\n"


@pytest.fixture
def type_of(tmp_path):
    def type_of(text, *flags, name="k.c"):
        (source := tmp_path / name).write_text(text)
        return Elf.parse(compile_kernel([source], flags), name).argument_type

    return type_of


def assert_every_kind(whole):
    assert (whole.name, whole.size) == ("arguments", 72)
    fields = {field.name: field for field in whole.fields}
    assert {name: field.offset for name, field in fields.items()} == {
        **{"in": 0, "any": 8, "point": 16, "grid": 32, "mode": 40, "flag": 44, "low": 45},
        **{"high": 45, "": 48, "next": 56, "handle": 64, "rest": 72},
    }
    kinds = {name: field.type for name, field in fields.items()}
    assert kinds["in"] == Pointer("float *", Scalar("float", 4, "float"))
    assert kinds["any"].element == Opaque("void") and kinds["handle"].element == Opaque("hidden")
    assert [(f.name, f.offset, f.type.dtype) for f in kinds["point"].fields] == [
        ("x", 0, "i2"),
        ("y", 8, "f8"),
    ]
    row = Array("uint8_t[3]", Scalar("uint8_t", 1, "unsigned"), 3)
    assert kinds["grid"] == Array("uint8_t[2][3]", row, 2)
    assert isinstance(kinds["mode"], Enum) and kinds["mode"].values == {"SLOW": 0, "FAST": 5}
    assert kinds["flag"].kind == "bool"
    assert (fields["low"].bits, fields["high"].bits) == (range(3), range(3, 12))
    assert kinds[""].is_union and [f.name for f in kinds[""].fields] == ["whole", "real"]
    assert kinds["next"].element is whole
    assert kinds["rest"].count is None


@pytest.mark.parametrize("flags", [[], ["-g0", "-s", "-O0"], ["-g", "-gdwarf-4", "-O3"]])
def test_every_kind_of_field_is_kept_whatever_the_flags(type_of, flags):
    assert_every_kind(type_of(EVERY_KIND, *flags))


@pytest.mark.skipif(not shutil.which("riscv64-unknown-elf-gcc"), reason="needs RISC-V gcc")
@pytest.mark.parametrize("debug", ["-gdwarf-4", "-gdwarf-5", "-g0"])
def test_a_kernel_from_gcc_has_the_type_if_it_has_debug_information(tmp_path, debug):
    (source := tmp_path / "k.c").write_text(EVERY_KIND)
    flags = f"-march=rv64imfc -mabi=lp64f -O2 -ffreestanding -nostdlib -e entry_point {debug}"
    elf = tmp_path / "k.elf"
    subprocess.run(["riscv64-unknown-elf-gcc", *flags.split(), source, "-o", elf], check=True)
    if debug == "-g0":
        assert Elf.read(elf).argument_type is None
    else:
        assert_every_kind(Elf.read(elf).argument_type)


@pytest.mark.parametrize(
    "code",
    [
        "long entry_point(void *p) { const struct pair *a = p; return p ? a->count : 1; }",
        "long entry_point(void *p) { return ((struct pair *)p)->count; }",
        "long entry_point(void *p) { struct pair a = *(struct pair *)p; return a.count; }",
        "long entry_point(long p) { struct pair *a = (void *)p; return a->count; }",
        "static long run(struct pair *a) { return a->count; }\n"
        "long entry_point(void *p) { return run(p); }",
        "int main(struct pair *a) { return a->count; }",
    ],
)
def test_a_pointer_that_is_cast_tells_the_type(type_of, code):
    assert [field.name for field in type_of(PAIR + code).fields] == ["values", "count"]


@pytest.mark.parametrize(
    "body",
    [
        "return 0;",
        "struct pair *a = p; struct other { long n; } *b = p; return a->count ? b->n : 0;",
        "struct pair *a = p; return a->count + ((char *)p)[40];",
        "struct pair *a = p; return a->count + *(int *)(a + 1);",
        "struct pair *a = p; return a[1].count;",
    ],
)
def test_a_pointer_with_no_single_use_tells_nothing(type_of, body):
    assert type_of(f"{PAIR}long entry_point(void *p) {{ {body} }}") is None


def test_the_entry_points_of_gp_sdk_tell_the_type(type_of):
    source = """#include "entryPoint.h"
    struct Base { int first; };
    class KernelArguments : public Base {
      public:
        static int shared;
        int twice() const { return 2 * first; }
        float *values;
    } __attribute__((packed));
    int entry(KernelArguments *args) { return args->twice(); }
    DECLARE_KERNEL_ENTRY_POINTS(entry, nullptr);"""
    whole = type_of(source, name="k.cpp")
    assert [(f.name, f.offset, f.type.name) for f in whole.fields] == [
        ("", 0, "Base"),
        ("values", 4, "float *"),
    ]


def test_a_kernel_without_parameters_takes_an_empty_struct(type_of):
    whole = type_of("long entry_point(void) { return 0; }")
    assert isinstance(whole, StructType) and not whole.fields


def test_assembly_may_take_the_arguments_of_a_function_without_parameters(type_of):
    source = 'long entry_point(void) { long a; __asm__("ld %0, (a0)" : "=r"(a)); return a; }'
    assert type_of(source) is None


def test_a_type_that_was_read_before_needs_no_pyelftools(tmp_path):
    (source := tmp_path / "k.c").write_text(EVERY_KIND)
    data = compile_kernel([source])
    assert Elf.parse(data, "k").argument_type.size == 72
    script = (
        "import sys; from etdist.elf import Elf; elf = Elf.parse(sys.stdin.buffer.read(), 'k');"
        "print(elf.argument_type.size, 'elftools' in sys.modules)"
    )
    assert subprocess.check_output([sys.executable, "-c", script], input=data) == b"72 False\n"
