import io
import os
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from click.testing import CliRunner
from elftools.elf.elffile import ELFFile

from etdist.cli import main
from etdist.elf import Elf

KERNEL = '#include <stdint.h>\n#include "value.h"\nlong entry_point(long **out) { return VALUE; }\n'


@pytest.fixture(autouse=True)
def project(write, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write("k.c", KERNEL)
    write("value.h", "#define VALUE 1234")


def cc(line, stdin=None, status=0):
    result = CliRunner().invoke(main, ["cc", *shlex.split(line)], stdin, catch_exceptions=False)
    assert result.exit_code == status, result.stderr
    return result.stderr if status else result.stdout


def code(name):
    return Elf.read(name).code


def rule(text):
    return text.replace("\\\n", "").split()


def test_every_route_through_the_stages_gives_the_same_kernel():
    cc("k.c -o direct.elf")
    cc("-E k.c -o k.i"), cc("-S k.i"), cc("-c k.s -o k.c.obj"), cc("k.c.obj -o staged.elf")
    assert "return 1234;" in Path("k.i").read_text()
    assert code("staged.elf") == code("direct.elf")
    assert Elf.read("staged.elf").argument_type.name == "long *[]"


def test_text_goes_to_standard_output():
    assert "#define __ETDIST__ 1" in cc("-dM -E -", stdin="")
    assert cc("-E -P -x c - -DN=4", stdin="N + N").split() == ["4", "+", "4"]
    assert "1234" in cc("-S k.c -o -")
    assert cc("-fsyntax-only k.c") == "" and not Path("k.o").exists()


def test_x_names_the_language_of_the_files_after_it(write):
    write("helper.txt", "template <int N> int f() { return N; }\nint g() { return f<1>(); }")
    cc("-x c++ helper.txt -x none k.c -o k.elf")
    cc("-xc - -o piped.elf", stdin=KERNEL)
    assert code("piped.elf") == code("k.elf")
    assert "<stdin>:2:" in cc("-xc -c -", stdin="\nint x = ;", status=2)


def test_c_makes_an_object_of_each_source(write):
    write("sub/other.c", "int other;")
    cc("-c -MMD k.c sub/other.c")
    assert rule(Path("other.d").read_text()) == ["other.o:", "sub/other.c"]
    assert rule(Path("k.d").read_text()) == ["k.o:", "k.c", "value.h"]
    cc("k.o other.o")
    assert "entry_point" in Elf.read("k.elf").symbols


@pytest.mark.parametrize(
    ("flags", "makefile", "expected"),
    [
        ("-c -MMD -MP -o out.o", "out.d", "out.o: k.c value.h value.h:"),
        ("-c -MMD -MT a -MQ '$b' -MFdeps", "deps", "a $$b: k.c value.h"),
        ("-c -Wp,-MMD,deps", "deps", "k.o: k.c value.h"),
        ("-MMD -o out.elf", "out.d", "out.elf: k.c value.h"),
        ("-MM -o deps", "deps", "k.o: k.c value.h"),
    ],
)
def test_dependency_files(flags, makefile, expected):
    cc(f"k.c {flags}")
    assert rule(Path(makefile).read_text()) == expected.split()


def test_m_lists_system_headers_and_mg_those_still_to_be_made():
    assert any(name.endswith("/stdint.h") for name in rule(cc("-M k.c")))
    Path("value.h").unlink()
    assert rule(cc("-MM -MG k.c")) == ["k.o:", "k.c", "value.h"]


def test_a_response_file_holds_more_words(write):
    write("inner", "'-DTEXT=a b'")
    write("outer", "-E -P\n@inner -")
    assert cc("@outer", stdin="TEXT").strip() == "a b"


def test_versions_agree_with_the_macros():
    version = cc("-dumpversion").strip()
    assert version in cc("--version")
    macros = cc("-E -P -", stdin="__GNUC__ __GNUC_MINOR__ __GNUC_PATCHLEVEL__")
    assert macros.split() == version.split(".")
    assert cc("-dumpmachine") == "riscv64-unknown-elf\n"


def test_flags_that_only_suit_gcc_and_its_linker_change_nothing():
    cc("k.c -o plain.elf")
    cc(
        "k.c -Wl,--no-warn-rwx-segments,--no-warn-execstack,-z,noexecstack,-s -Xlinker "
        "--no-warn-mismatch -fno-tree-vectorize -fno-schedule-insns --param max-unroll-times=2 "
        "--specs=nano.specs -rdynamic -static-libgcc -Wlogical-op -pipe -lm -lgcc "
        "-Wl,--start-group,-lc,-lgcc,--end-group -fno-if-conversion -gsplit-dwarf "
        "-fno-extern-tls-init -fno-shrink-wrap -fno-dce -fsection-anchors -Wl,--start-group"
    )
    assert code("k.elf") == code("plain.elf")


def test_the_linker_writes_its_reports_every_time():
    for _ in range(2):
        assert "entry_point" in cc("k.c -Wl,--print-map")
        cc("k.c -Wl,-Map=k.map")
        assert "entry_point" in Path("k.map").read_text()
        Path("k.map").unlink()


def test_a_library_keeps_its_place_among_the_flags_and_gets_its_constructors_run(write):
    write("main.c", "int value; long entry_point(void) { return value; }")
    write("set.c", "extern int value; __attribute__((constructor)) void set(void) { value++; }")
    cc("-c set.c")
    subprocess.run([sys.executable, "-m", "ziglang", "ar", "rc", "libset.a", "set.o"], check=True)
    cc("main.c libset.a")
    assert "set" not in Elf.read("main.elf").symbols
    for library in ("libset.a", "-L. -lset"):
        cc(f"main.c -Wl,--whole-archive {library} -Wl,--no-whole-archive")
        assert {"set", "__etdist_run_constructors"} <= Elf.read("main.elf").symbols.keys()


def test_objects_and_sources_link_in_their_order(write):
    for name in "abc":
        write(f"{name}.s", f'.section .text.init, "ax"\n{name}: ret')
    cc("-c a.s c.s")
    cc("a.o b.s c.o k.c")
    symbols = Elf.read("a.elf").symbols
    assert symbols["a"] < symbols["b"] < symbols["c"]


def test_a_program_with_main_links(write):
    write("try.c", "int main(int argc, char **argv) { return argc; }")
    cc("try.c -o try")
    symbols = ELFFile(io.BytesIO(Path("try").read_bytes())).get_section_by_name(".symtab")
    [entry], [function] = map(symbols.get_symbol_by_name, ["entry_point", "main"])
    assert entry["st_value"] == function["st_value"]


@pytest.mark.parametrize(
    ("line", "reason"),
    [
        ("-c k.c k.c -o k.o", "single source"),
        ("-", "language of standard input"),
        ("-x fortran k.c", "one of c,"),
        ("@absent", "No such file"),
        ("@loop", "includes itself"),
        ("-E k.c -o value.h", "named like a source"),
        ("-c k.c -MD -MF k.c", "is an input"),
        ("-shared k.c", "not supported"),
    ],
)
def test_a_bad_command_changes_no_file(write, line, reason):
    write("loop", "@loop")
    before = {path: path.read_bytes() for path in Path().iterdir()}
    assert reason in cc(line, status=2)
    assert {path: path.read_bytes() for path in Path().iterdir()} == before


@pytest.mark.skipif(not shutil.which("make"), reason="needs Make")
def test_make_rebuilds_when_an_oddly_named_header_changes(write):
    header = write("a $b #c/value.h", "#define VALUE 1")
    Path("value.h").unlink()
    write("Makefile", "CFLAGS = -MMD -MP -I'a $$b \\#c'\nk: k.o\n-include k.d\n")
    make = ["make", f"CC={sys.executable} -m etdist cc"]
    subprocess.run(make, check=True, capture_output=True)
    assert subprocess.run([*make, "--question"]).returncode == 0
    os.utime(header, (0, Path("k").stat().st_mtime + 1))
    assert subprocess.run([*make, "--question"], capture_output=True).returncode == 1
