import pickle
import random
import shutil
import struct
import subprocess
import sys

import pytest

from etdist.elf import Elf
from etdist.elf.symbols import plain_name
from etdist.errors import InputError
from etdist.toolchain import compile_kernel
from shires.translate.regions import Text

LINK = 0x80_0580_1000
COMPRESSED_EBREAK = 0x9002
GCC = "riscv64-unknown-elf-gcc"

SOURCE = """\
long numbers[4] = {1, 2, 3, 4};
long *volatile third = &numbers[2];
char zeros[5000];
__attribute__((noinline)) long twice(long x) { return 2 * x; }
long entry_point(char *arguments) { return twice(*third) + zeros[*arguments]++; }
"""


@pytest.fixture(scope="module")
def source(tmp_path_factory):
    path = tmp_path_factory.mktemp("elf") / "my kernel.c"
    path.write_text(SOURCE)
    return path


@pytest.fixture(scope="module")
def data(source):
    return compile_kernel([source])


@pytest.fixture(scope="module")
def gcc(source):
    if not shutil.which(GCC):
        pytest.skip(f"needs {GCC}")

    def build(flags, link=LINK, path=source):
        output = source.with_suffix(".elf")
        common = "-march=rv64imfc -mabi=lp64f -mcmodel=medany -O1 -nostdlib -e entry_point"
        options = f"{common} -Wl,-n,--no-relax,-Ttext={link:#x} {flags}".split()
        subprocess.run([GCC, *options, path, "-o", output], check=True)
        return Elf.read(output)

    return build


@pytest.fixture(params=["clang", "-gdwarf-4", "-gdwarf-5"])
def elf(request, data):
    if request.param == "clang":
        return Elf.parse(data, "k.elf")
    return request.getfixturevalue("gcc")(f"{request.param} -Wl,--emit-relocs")


def word(elf, symbol, start):
    return struct.unpack_from("<Q", elf.image(start), elf.symbols[symbol] - elf.start)[0]


def patched(data, offset, layout, value):
    result = bytearray(data)
    struct.pack_into(layout, result, offset, value)
    return bytes(result)


def test_image_holds_code_data_and_zeros(elf):
    image = elf.image(LINK)
    assert (elf.start, elf.size) == (LINK, len(image))
    assert struct.unpack_from("<4q", image, elf.symbols["numbers"] - LINK) == (1, 2, 3, 4)
    assert image[elf.symbols["zeros"] - LINK :][:5000] == bytes(5000)
    ((address, code),) = elf.code
    assert image[address - LINK :].startswith(code)
    assert address <= elf.entry < address + len(code) <= elf.symbols["numbers"]


@pytest.mark.parametrize("start", [LINK, LINK + 0x12340, 0x1000])
def test_pointers_move_with_the_image(elf, start):
    assert elf.relocatable
    assert word(elf, "third", start) == elf.symbols["numbers"] + 16 + start - LINK
    assert word(elf, "numbers", start) == 1


def test_relative_relocation_takes_its_value_from_the_addend(data):
    elf = Elf.parse(data, "k.elf")
    entry = data.index(struct.pack("<QI", elf.symbols["third"], 2))
    relative = patched(patched(data, entry + 8, "<Q", 3), entry + 16, "<Q", LINK + 40)
    assert word(Elf.parse(relative, "k.elf"), "third", 0x1000) == 0x1028


def test_stored_pointer_without_relocations_pins_the_kernel(gcc, tmp_path):
    assert not gcc("").relocatable
    (plain := tmp_path / "plain.c").write_text("long n; long entry_point(void) { return n++; }")
    assert gcc("", path=plain).relocatable


@pytest.mark.parametrize("flags", ["-mcmodel=medlow", "-fPIC"])
def test_absolute_addresses_pin_the_kernel(gcc, flags):
    assert gcc("-Wl,--emit-relocs", link=0x10000).relocatable
    assert not gcc(f"{flags} -Wl,--emit-relocs", link=0x10000).relocatable


def test_locate_gives_source_lines(elf):
    assert elf.locate(elf.symbols["twice"]) == "my kernel.c:4"
    assert elf.locate(elf.symbols["entry_point"] + 2) == "my kernel.c:5"
    assert elf.locate(elf.symbols["numbers"] + 16) == "numbers+0x10"
    assert elf.locate(8) == "0x8"


def test_locate_without_debug_lines(gcc):
    elf = gcc("")
    assert elf.locate(elf.entry + 4) == "entry_point+0x4"
    assert gcc("-s").locate(LINK + 4) == "0x8005801004"


@pytest.mark.parametrize("compiler", ["clang", "-gdwarf-4", "-gdwarf-5"])
def test_frames_include_inlined_calls(compiler, request, tmp_path):
    (tmp_path / "helpers.h").write_text(
        'static inline void leaf(volatile long *p) { if (*p) __asm__ volatile("ebreak"); }\n'
        "static inline void middle(long *p) { leaf(p + 1); }\n"
    )
    (path := tmp_path / "main.c").write_text(
        '#include "helpers.h"\nlong entry_point(long *p) {\n  middle(p);\n  return 0;\n}\n'
    )
    if compiler == "clang":
        elf = Elf.parse(compile_kernel([path]), "k.elf")
    else:
        elf = request.getfixturevalue("gcc")(compiler, path=path)
    [pc] = [pc for pc, bits in Text(elf.code).instructions if bits == COMPRESSED_EBREAK]
    stack = elf.frames_at(pc)
    assert stack.lines() == [
        "#0 helpers.h:1 in leaf",
        "#1 helpers.h:2 in middle",
        "#2 main.c:3 in entry_point",
    ]
    assert (stack[2].path, stack.brief) == (str(path), "helpers.h:1 via main.c:3")


@pytest.mark.parametrize(
    ("symbol", "name"),
    [
        ("reduce.isra.0", "reduce"),
        ("_ZL4stepP5State", "step"),
        ("_ZNK4ring3popEv", "ring::pop"),
        ("_ZN12_GLOBAL__N_14waitEi", "wait"),
        ("_Znwm", "operator new"),
        ("_ZZ4mainE5total", "main::total"),
        ("_ZN6reduce11entry_point17h0123456789abcdefE.llvm.12", "reduce::entry_point"),
        ("_ZN3ptr20drop$LT$a..Guard$GT$17h0123456789abcdefE", "ptr::drop<a::Guard>"),
        ("_RNvNtCs1234_7mycrate3foo3bar", "mycrate::foo::bar"),
        ("rows__Fi", "rows__Fi"),
        ("_Rest", "_Rest"),
    ],
)
def test_functions_have_the_names_of_the_source(symbol, name):
    assert plain_name(symbol) == name


def test_symbol_at(elf):
    assert elf.symbol_at(elf.symbols["zeros"] + 4999) == ("zeros", 4999)
    assert elf.symbol_at(elf.symbols["twice"]) == ("twice", 0)
    assert elf.symbol_at(elf.start + elf.size) is None


def test_code_comes_from_segments_without_section_headers(data):
    elf = Elf.parse(patched(data, 40, "<Q", 0), "k.elf")
    ((address, code),) = elf.code
    assert (address, elf.symbols) == (LINK, {})
    assert code.startswith(Elf.parse(data, "k.elf").code[0][1])


def test_pickles_after_use(elf):
    place = elf.locate(elf.entry)
    copy = pickle.loads(pickle.dumps(elf))
    assert (copy.locate(elf.entry), copy.image(0)) == (place, elf.image(0))


def test_loading_does_not_import_pyelftools(data):
    script = (
        "import sys; from etdist.elf import Elf; elf = Elf.parse(sys.stdin.buffer.read(), 'k');"
        "elf.image(0), elf.symbols, elf.relocatable; print('elftools' in sys.modules)"
    )
    assert subprocess.check_output([sys.executable, "-c", script], input=data) == b"False\n"


@pytest.mark.parametrize(
    ("name", "cause"), [("gone.elf", "No such file"), (".", "directory"), ("a\0b", "null")]
)
def test_unreadable_path(tmp_path, name, cause):
    with pytest.raises(InputError, match=cause):
        Elf.read(tmp_path / name)


@pytest.mark.parametrize(("content", "cause"), [(b"", "empty"), (b"int x;", "not an ELF")])
def test_other_files(tmp_path, content, cause):
    (path := tmp_path / "k.elf").write_bytes(content)
    with pytest.raises(InputError, match=f"k.elf is {cause}"):
        Elf.read(path)


@pytest.mark.parametrize(
    ("offset", "layout", "value", "cause"),
    [
        (4, "B", 1, "not 64-bit"),
        (16, "<H", 1, "object file"),
        (18, "<H", 62, "another processor"),
        (24, "<Q", 0, "no code at its entry point"),
        (56, "<H", 0, "nothing to load"),
        (60, "<H", 0xFFFF, "section table ends at byte"),
        (64, "<I", 3, "dynamically linked"),
        (64 + 32, "<Q", 1 << 40, "a segment ends at byte"),
        (64 + 40, "<Q", 1 << 40, "may span 2 GB"),
        (64 + 40, "<Q", 1, "larger in the file"),
    ],
)
def test_bad_header_names_the_cause(data, offset, layout, value, cause):
    with pytest.raises(InputError, match=f"k.elf .*{cause}"):
        Elf.parse(patched(data, offset, layout, value), "k.elf")


def test_every_cut_is_noticed(data):
    for length in range(4, len(data), 13):
        with pytest.raises(InputError, match="cut short"):
            Elf.parse(data[:length], "k.elf")


def test_random_damage_raises_only_input_error(data):
    rng = random.Random(0)
    (section_table,) = struct.unpack_from("<Q", data, 40)
    regions = [range(180), range(0x1000, section_table), range(section_table, len(data) - 8)]
    accepted = 0
    for _ in range(1500):
        damaged = data
        for _ in range(rng.randint(1, 4)):
            layout, bits = rng.choice([("B", 8), ("<H", 16), ("<Q", 64)])
            value = rng.choice([0, 1, 2**bits - 1, rng.getrandbits(bits)])
            damaged = patched(damaged, rng.choice(rng.choice(regions)), layout, value)
        try:
            elf = Elf.parse(damaged, "k.elf")
        except InputError:
            continue
        accepted += 1
        assert elf.relocatable in (True, False)
        assert all(elf.symbols)
        if elf.size < 1 << 20:
            assert len(elf.image(0x1000)) == elf.size
        if accepted % 8 == 0:
            assert elf.locate(elf.entry)
    assert 300 < accepted < 1400
