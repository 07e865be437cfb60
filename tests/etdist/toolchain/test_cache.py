import os
import subprocess
import sys

import pytest

from etdist.toolchain import cache, compile_kernel

RETURNS_VALUE = "\nlong entry_point(void) { return VALUE; }"
ONE, TWO = "#define VALUE 1", "#define VALUE 2"


@pytest.fixture
def kernel(write):
    write("second/value.h", "#define VALUE 1")
    source = write("kernel.c", '#include "value.h"\nlong entry_point(void) { return VALUE; }')
    return lambda: compile_kernel([source], [f"-I{source.parent / 'second'}"])


def test_a_cached_kernel_starts_no_program(kernel, monkeypatch):
    first = kernel()
    monkeypatch.delattr(subprocess, "run")
    assert kernel() == first


@pytest.mark.parametrize("header", ["second/value.h", "value.h"], ids=["edited", "shadowed"])
def test_another_header_gives_another_kernel(kernel, write, header):
    first = kernel()
    write(header, "#define VALUE 2")
    assert kernel() != first


def test_a_damaged_entry_is_rebuilt(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    cache.fetch(["recipe"], lambda: cache.Product(b"whole"))
    [entry] = tmp_path.glob("*/*")
    entry.write_bytes(entry.read_bytes()[:-1])
    assert cache.fetch(["recipe"], lambda: cache.Product(b"rebuilt")) == b"rebuilt"


@pytest.fixture
def rebuild(tmp_path, monkeypatch):
    """Builds in the test's folder. Unless told otherwise, it also sees that the result is kept."""
    monkeypatch.chdir(tmp_path)

    def rebuild(*flags, source="k.c", is_kept=True):
        kernel = compile_kernel([source], ["-s", *flags])
        if is_kept:
            with monkeypatch.context() as patch:
                patch.delattr(subprocess, "run")
                assert compile_kernel([source], ["-s", *flags]) == kernel
        return kernel

    return rebuild


@pytest.mark.parametrize(
    ("variable", "source"),
    [("CPATH", "k.c"), ("C_INCLUDE_PATH", "k.c"), ("CPLUS_INCLUDE_PATH", "k.cpp")],
)
def test_the_search_paths_of_the_environment_count(rebuild, write, monkeypatch, variable, source):
    linkage = '\nextern "C"' * source.endswith(".cpp")
    write(source, f"#include <value.h>{linkage}{RETURNS_VALUE}")
    write("one/value.h", ONE), write("two/value.h", TWO)
    monkeypatch.setenv(variable, "one")
    first = rebuild(source=source)
    monkeypatch.setenv(variable, "early:two")
    assert rebuild(source=source) != first
    write("early/value.h", ONE)
    assert rebuild(source=source) == first


@pytest.mark.parametrize("name", ["a b$c#d:e", "a\\b\\ c", os.fsdecode(b"caf\xe9"), "a\tb\u00a0c"])
def test_a_header_in_an_oddly_named_folder_counts(rebuild, write, name):
    write("k.c", '#include "value.h"' + RETURNS_VALUE), write(f"{name}/value.h", ONE)
    first = rebuild(f"-I{name}")
    write(f"{name}/value.h", TWO)
    assert rebuild(f"-I{name}") != first


@pytest.mark.parametrize(
    ("files", "flags", "change"),
    [
        (
            {"k.c": '#include "sub/a.h"', "sub/a.h": '#include "v.h"', "i/v.h": ONE},
            "-Ii",
            "sub/v.h",
        ),
        ({"k.c": "#include <iso646.h>\n#ifndef VALUE\n" + ONE + "\n#endif"}, "-Ii", "i/iso646.h"),
        ({"k.c": "", "i/v.h": ONE}, "-Ii -include v.h", "v.h"),
        ({"k.c": "#include <v.h>", "j/v.h": ONE}, "-Wp,-Ii -Ij", "i/v.h"),
        (
            {"k.c": "#if __has_include(<a/v.h>)\n" + TWO + "\n#else\n" + ONE + "\n#endif"},
            "-I.",
            "a/v.h",
        ),
    ],
    ids=["beside a header", "system header", "-include", "-Wp", "__has_include"],
)
def test_a_header_that_appears_counts(rebuild, write, files, flags, change):
    for name, text in files.items():
        write(name, text + RETURNS_VALUE * (name == "k.c"))
    first = rebuild(*flags.split())
    write(change, TWO)
    assert rebuild(*flags.split()) != first


def test_a_header_that_a_macro_looks_for_counts(rebuild, write):
    write("k.c", f"#if __has_include(NAME)\n{TWO}\n#else\n{ONE}\n#endif{RETURNS_VALUE}")
    first = rebuild("-DNAME=<v.h>", "-I.", is_kept=False)
    write("v.h", "")
    assert rebuild("-DNAME=<v.h>", "-I.", is_kept=False) != first


@pytest.mark.parametrize(
    ("text", "is_kept"),
    [
        ('.incbin "part"', True),
        ('.include "part"', True),
        ('.incbin "p\\141rt"', False),
        ('.macro take name\n.incbin "\\name"\n.endm\ntake part', False),
    ],
)
def test_what_the_assembler_includes_counts(rebuild, write, text, is_kept):
    write("k.s", f".globl entry_point\nentry_point: ret\n{text}\n"), write("part", ".byte 1\n")
    first = rebuild(source="k.s", is_kept=is_kept)
    write("part", ".byte 2\n")
    assert rebuild(source="k.s", is_kept=is_kept) != first


def test_linker_scripts_and_what_they_include_count(rebuild, write):
    write("k.c", ONE + RETURNS_VALUE)
    write("k.ld", "INCLUDE base.ld\nSECTIONS { . = BASE; .text : { *(.text*) } }")
    kernels = set()
    for number, name in enumerate(["late/base.ld", "late/base.ld", "early/base.ld", "base.ld"]):
        write(name, f"BASE = 0x800{number}000000;")
        kernels.add(rebuild("-Tk.ld", "-Learly", "-Wl,-Llate"))
    assert len(kernels) == 4


def test_libraries_count(rebuild, write):
    write("k.c", "long value(void);\n#define VALUE value()" + RETURNS_VALUE)
    kernels = set()
    for number, name in enumerate(["late/libv.a", "late/libv.a", "early/libv.a"]):
        source = write("v.c", f"long value(void) {{ return {number}; }}")
        write("v.o", compile_kernel([source], ["-c"]))
        archive = write(name, "!<arch>\n")
        subprocess.run([sys.executable, "-m", "ziglang", "ar", "r", archive, "v.o"], check=True)
        kernels.add(rebuild("-Learly", "-Llate", "-lv"))
    assert len(kernels) == 3


def test_the_working_folder_counts(rebuild, write, monkeypatch):
    source = write("k.c", "#include <v.h>" + RETURNS_VALUE)
    kernels = set()
    for header in (write("a/v.h", ONE), write("b/v.h", TWO)):
        monkeypatch.chdir(header.parent)
        kernels.add(rebuild("-I.", source=source))
    assert len(kernels) == 2
