"""`etdist sdk`: kernels build with Make and CMake files that were written for the vendor's SDK."""

import re
import shutil
import subprocess
from pathlib import Path

import numpy as np
import pytest
from click.testing import CliRunner

from etdist.cli import main
from etdist.elf import Elf

KERNEL = """#include <etsoc/isa/hart.h>
uint64_t whole(float);
int64_t entry_point(float **buffers)
{
    if (get_hart_id() == 0)
        buffers[0][0] = (float)whole(__builtin_sqrtf(buffers[0][0]) / buffers[0][1]);
    return 0;
}
"""
SCRIPT = "ENTRY(_start) SECTIONS { . = BASE_ADDRESS; .text : { *(.text.init) *(.text*) } }"
TARGETS = """include(DeviceUtils)
find_package(et-common-libs REQUIRED COMPONENTS cm-umode)
add_library(helpers STATIC whole.c)
set(LINKER_SCRIPT own.ld)
add_riscv_executable(k k.c)
target_link_libraries(k.elf PRIVATE helpers et-common-libs::cm-umode esperantoTrace::et_trace)
target_compile_options(k.elf PRIVATE -g0)
target_link_options(k.elf PRIVATE -Wl,--defsym=BASE_ADDRESS=0x8006335000)
add_custom_command(TARGET k.elf POST_BUILD COMMAND ${CMAKE_STRIP} --strip-debug k.elf)
"""
# Builds search their listings with this, to refuse instructions that trap on the chip.
TRAPPING = re.compile(r"fdiv.s|fsqrt.s|fcvt.lu?.s|fcvt.s.l")
needs_cmake = pytest.mark.skipif(not shutil.which("cmake"), reason="needs CMake")


def sdk(folder):
    return CliRunner().invoke(main, ["sdk", str(folder)], catch_exceptions=False)


def run(*command, **options):
    return subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True, **options).stdout


@pytest.fixture
def prefix(tmp_path, monkeypatch):
    monkeypatch.setenv("PYTHONPATH", str(Path(__file__).parents[3]))
    monkeypatch.chdir(tmp_path)
    assert sdk("the sdk").exit_code == 0
    return tmp_path / "the sdk"


@pytest.fixture
def tool(prefix):
    return lambda name, *words, **options: run(
        prefix / f"bin/riscv64-unknown-elf-{name}", *words, **options
    )


@needs_cmake
def test_cmake_builds_a_kernel_that_keeps_its_lines(prefix, write, launch):
    start = "cmake_minimum_required(VERSION 3.20)\n"
    write("chip/k.c", KERNEL), write("chip/own.ld", SCRIPT)
    write("chip/whole.c", "unsigned long whole(float x) { return x; }")
    write("chip/CMakeLists.txt", f"{start}project(chip C)\n{TARGETS}")
    whole = 'include(aifoundry-utils/ProjectFunctions)\nDeviceProjectNoInstall(chip "")'
    write("CMakeLists.txt", f"{start}project(whole NONE)\n{whole}")
    run("cmake", "-B", "the build", f"-DCMAKE_MODULE_PATH={prefix}/lib/cmake")
    run("cmake", "--build", "the build")

    [path] = Path("the build").rglob("k.elf")
    launch(path, values := np.array([170, 2], np.float32))
    assert values[0] == 6
    elf = Elf.read(path)
    assert elf.start == 0x80_0633_5000
    assert elf.locate(elf.symbols["entry_point"]).startswith("k.c:")
    assert path.with_suffix(".bin").read_bytes().startswith(elf.code[0][1])
    assert "entry_point" in path.with_suffix(".map").read_text()
    listing = path.with_suffix(".lst").read_text()
    assert "s_from_lu:" in listing and not TRAPPING.search(listing)


def test_the_tools_find_an_instruction_that_traps(tool, write):
    write("k.c", 'void entry_point(void) {\n__asm__ volatile("fdiv.ps f0, f1, f2"); }')
    tool("gcc", "k.c", "-g0", "-o", "k.elf")
    tool("strip", "--strip-debug", "k.elf", "-o", "copy.elf")
    [line] = (line for line in tool("objdump", "-lwdSC", "copy.elf").splitlines() if "fdiv" in line)
    assert tool("addr2line", "-i", "-e", "copy.elf", input=f"{line.split()[0]}\n") == "k.c:2\n"
    with pytest.raises(subprocess.CalledProcessError):
        tool("objdump", "k.elf")


def test_a_file_links_in_by_objcopy_or_as(tool, write, launch, capfd):
    write("a/w 1.bin", b"abc"), write("b.bin", b"de")
    write("c.s", ".data; .globl c; c: .byte 7")
    source = """extern char _binary_a_w_1_bin_start[], _binary_a_w_1_bin_end[];
    extern char _binary_b_bin_start, c;
    long entry_point(char **out) {
        char *w = _binary_a_w_1_bin_start;
        __asm__("" : "+r"(w));
        (*out)[0] = w[2], (*out)[1] = _binary_a_w_1_bin_end - w, (*out)[2] = (long)w % 64;
        (*out)[3] = _binary_b_bin_start, (*out)[4] = c;
        return 0;
    }"""
    embed = ["objcopy", "-I", "binary", "-O", "elf64-littleriscv", "-B", "riscv", "a/w 1.bin"]
    embed += ["--rename-section", ".data=.rodata,alloc,load,readonly", "--set-section-alignment"]
    tool(*embed, ".data=64", "a.o")
    tool("objcopy", "-Ibinary", "-Oelf64-littleriscv", "b.bin", "b.o")
    tool("as", "c.s", "-o", "c.o")
    tool("gcc", write("k.c", source), "b.o", "a.o", "c.o", "-o", "k.elf")
    launch(Path("k.elf"), out := np.zeros(5, np.uint8))
    assert out.tobytes() == b"c\3\0d\7"
    assert "3 A _binary_a_w_1_bin_size" in tool("nm", "a.o")
    assert "R _binary_a_w_1_bin_start" in tool("nm", "a.o")

    tool(*embed, ".rodata=64", "a.o")
    assert "aligns nothing, as in GNU objcopy" in capfd.readouterr().err
    for refused in ([".data=3", "a.o"], [".data=64", "a/w 1.bin"]):
        with pytest.raises(subprocess.CalledProcessError):
            tool(*embed, *refused)
    assert Path("a/w 1.bin").read_bytes() == b"abc"


def test_only_our_own_files_are_replaced(prefix):
    ours, theirs = prefix / "bin/riscv64-unknown-elf-ar", prefix / "bin/riscv64-unknown-elf-strip"
    text = ours.read_text()
    ours.write_text(f"{text}stale")
    theirs.write_text("the vendor's")
    result = sdk(prefix)
    assert (ours.read_text(), theirs.read_text()) == (text, "the vendor's")
    assert result.stderr == f"kept {theirs}, which etdist did not write\n"
    assert run("sh", "-c", f"{result.stdout}command -v {ours.name}") == f"{ours}\n"


def test_a_prefix_with_another_compiler_is_left_alone(tmp_path):
    (tmp_path / "bin").mkdir()
    (tmp_path / "bin/riscv64-unknown-elf-gcc").symlink_to("gcc-15")
    result = sdk(tmp_path)
    assert result.exit_code == 2 and "is another compiler" in result.stderr
    assert len(list(tmp_path.rglob("*"))) == 2
