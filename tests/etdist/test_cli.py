import struct
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from click.testing import CliRunner

from etdist.api.arguments import pack
from etdist.cli import main, terminal
from etdist.cli.arguments import KernelArguments
from etdist.elf import Elf
from etdist.errors import InputError
from etdist.examples import problems
from etdist.examples.demos import DEMOS
from etdist.examples.problem import KERNELS
from etdist.toolchain import compile_kernel

VECADD = str(KERNELS / "vecadd.c")
TINY = ("--config", "tiny")

pytestmark = pytest.mark.usefixtures("empty_folder")


def etdist(*words):
    return CliRunner().invoke(main, words, catch_exceptions=False)


def write_kernel(body):
    Path("k.c").write_text(
        "#include <etsoc/common/utils.h>\n#include <etsoc/isa/hart.h>\n"
        f"int64_t entry_point(uint32_t **args) {{ if (get_hart_id()) return 0; {body} }}\n"
    )


def assert_refused(result, reason):
    assert result.exit_code == 2
    [line] = result.stderr.splitlines()
    assert reason in line


def test_copying_the_kernels_loses_no_edit():
    assert etdist("demo", "--copy", ".").exit_code == etdist("demo", "--copy", ".").exit_code == 0
    assert Path("vecadd.c").read_bytes() == Path(VECADD).read_bytes()
    Path("hello.c").unlink()
    Path("vecadd.c").write_text("mine")
    assert_refused(etdist("demo", "--copy", "."), "vecadd.c")
    assert_refused(etdist("demo", "hello", "--copy", "."), "no NAME")
    assert_refused(etdist("demo", "--copy", "vecadd.c"), "cannot write")
    assert Path("vecadd.c").read_text() == "mine" and not Path("hello.c").exists()


def test_help_imports_nothing_heavy():
    command = [sys.executable, "-X", "importtime", "-m", "etdist", "--help"]
    log = subprocess.run(command, capture_output=True, text=True, check=True).stderr
    imported = {line.split("|")[-1].strip() for line in log.splitlines()}
    assert "click" in imported
    assert not imported & {"numba", "llvmlite", "ray", "rich"}


@pytest.mark.parametrize("engine", ["local", "ray"])
def test_the_tour_is_right_on_a_mask_with_holes(engine):
    result = etdist("demo", "--config", "small", "--shires", "0b1010", "--engine", engine)
    assert result.exit_code == 0, result.output
    assert all(f"{name}: " in result.stdout for name in DEMOS)
    assert "Hello from hart 255 in shire 3" in result.stdout
    assert "120 of 128 writes lost" in result.stdout


def test_a_wrong_answer_fails_the_demo(monkeypatch):
    wrong = problems.reduce(1000, 128)
    wrong.expected[0][7, 0] += 1
    monkeypatch.setattr(problems, "reduce", lambda *_: wrong)
    result = etdist("demo", "reduce", *TINY)
    assert result.exit_code == 1
    assert "in output 1 differ; [7, 0]" in result.stderr


@pytest.mark.parametrize("mask", ["0", "-1", "ff"])
def test_a_bad_mask_is_refused(mask):
    assert_refused(etdist("demo", "--shires", mask), "give a mask")


@pytest.mark.parametrize("name", DEMOS)
def test_a_mask_beyond_the_chip_is_refused(name):
    assert_refused(etdist("demo", name, *TINY, "--shires", "0x4"), "0x1 to 0x3")


def test_run_takes_npy_and_raw_files():
    a = np.arange(600, dtype=np.uint32).reshape(20, 30)
    np.save("a: 1.npy", np.asfortranarray(a).astype(">u4"))
    a.tofile("b.bin")
    for output in ("c.npy", "c.bin"):
        words = "in:a: 1.npy", "in:b.bin", f"out:{output}:u32:20x30", "u64:600"
        result = etdist("run", VECADD, *words, "-DPACKED", *TINY)
        [summary] = result.stderr.splitlines()
        assert summary.endswith(f"wrote {output}")
    np.testing.assert_array_equal(np.load("c.npy"), 2 * a, strict=True)
    assert Path("c.bin").read_bytes() == (2 * a).tobytes()


def test_inout_leaves_its_source_alone():
    write_kernel("args[0][1] += 5 + args[1][15]; return 0;")
    np.save("x.npy", np.ones(3, np.uint32))
    assert etdist("run", "k.c", "inout:x.npy:y.npy", "zeros:64", *TINY).exit_code == 0
    assert np.load("x.npy").tolist() == [1, 1, 1]
    assert np.load("y.npy").tolist() == [1, 6, 1]


def test_scalars_are_laid_out_as_in_c():
    words = "u8:010", "i32:-5", "f16:1.5", "u64:0xFFFFFFFFFFFFFFFF", "f32:1e-3"
    Path("k.c").write_text("long entry_point(void *untyped) { return 0; }")
    elf = Elf.parse(compile_kernel(["k.c"]), "k.c")
    packed = pack(KernelArguments(words).values_for(elf), elf).data
    assert packed == struct.pack("<B3xie6xQf4x", 10, -5, 1.5, 2**64 - 1, 1e-3)


@pytest.mark.parametrize(
    ("word", "reason"),
    [
        ("5", "write an argument like"),
        ("u8:256", "does not fit"),
        ("u32:-1", "does not fit"),
        ("f32:1e39", "does not fit"),
        ("i32:1.5", "not a whole number"),
        ("in:", "name is missing"),
        ("in:missing.npy", "No such file"),
        ("in:cut.npy", "not a usable .npy"),
        ("in:renamed.bin", "not raw data"),
        ("out:c.npy", "write an argument like"),
        ("out:c.npy:float:4", "one of u8"),
        ("out:c.npy:f32:0x40", "in decimal"),
        ("out:c.npy:u32:999999999999", "cannot allocate"),
        ("zeros:999999999999", "cannot allocate"),
        ("out:a.npy:f32:4", "is an input"),
        ("out:link.npy:f32:4", "is an input"),
        ("inout:a.npy:./a.npy", "is an input"),
        ("out:header.h:f32:4", "named like a source"),
        ("out:./old.npy:f32:4", "two outputs"),
        ("out:.:f32:4", "is a folder"),
        ("out:nowhere/c.npy:f32:4", "cannot write"),
    ],
)
def test_a_bad_argument_changes_no_file(word, reason):
    for name in ("a.npy", "old.npy"):
        np.save(name, np.arange(4, dtype=np.uint32))
    Path("link.npy").symlink_to("a.npy")
    Path("cut.npy").write_bytes(Path("a.npy").read_bytes()[:-3])
    Path("renamed.bin").write_bytes(Path("a.npy").read_bytes())
    before = {path: path.read_bytes() for path in Path().iterdir()}
    words = "in:a.npy", "out:old.npy:u8:1", word, "u64:1"
    assert_refused(etdist("run", VECADD, *words, *TINY), reason)
    assert {path: path.read_bytes() for path in Path().iterdir()} == before


def test_an_output_that_cannot_be_saved_does_not_take_the_others_with_it():
    arguments = KernelArguments(["out:gone/a.bin:u8:1", "out:b.bin:u8:1"])
    with pytest.raises(InputError, match="cannot write gone"):
        arguments.save([np.array([1], np.uint8), np.array([2], np.uint8)])
    assert Path("b.bin").read_bytes() == b"\2"


def test_a_failed_kernel_shows_its_prints_and_keeps_the_old_output():
    write_kernel(r'et_printf("a\033[2Jb\rc\n[red]d\n"); return *(volatile int *)8;')
    Path("out.bin").write_bytes(b"old")
    result = etdist("run", "k.c", "out:out.bin:u8:4", *TINY)
    assert result.exit_code == 1
    assert result.stdout == "[hart 0] a\\x1b[2Jb\\rc\n[hart 0] [red]d\n"
    assert "k.c:3" in result.stderr
    assert Path("out.bin").read_bytes() == b"old"


def test_an_endless_kernel_shows_progress_until_its_limit(monkeypatch):
    monkeypatch.setattr(terminal, "QUIET_SECONDS", 0)
    monkeypatch.setenv("TTY_COMPATIBLE", "1")
    monkeypatch.setenv("TERM", "xterm")
    write_kernel("for (volatile uint64_t i = 0;; i++) {}")
    result = etdist("run", "k.c", "--timeout", "1", *TINY)
    assert result.exit_code == 1
    assert " instructions in " in result.stderr


def test_cc_then_disasm():
    assert etdist("cc", "-fno-unroll-loops", "-D", "PACKED", VECADD).exit_code == 0
    listing = etdist("disasm", "vecadd.elf").stdout
    assert "\nentry_point:\n" in listing
    [line] = [line for line in listing.splitlines() if "fadd.pi" in line]
    assert "vecadd.c:" in line


def test_cc_links_its_own_objects():
    assert etdist("cc", "-c", VECADD).exit_code == 0
    assert etdist("cc", "vecadd.o", "-okernel").exit_code == 0
    assert "entry_point:" in etdist("disasm", "kernel").stdout


@pytest.mark.parametrize(
    ("words", "reason"),
    [
        ("", "name a source"),
        ("k.c -o", "-o needs a value"),
        ("k.c -o k.c", "is an input"),
        ("-o k.c other.c", "named like a source"),
        ("k.c -Tscript -o script", "is an input"),
        ("--nonsense k.c", "unknown compiler flag"),
        ("missing.c", "no such file"),
    ],
)
def test_cc_refuses(words, reason):
    write_kernel("return 0;")
    assert_refused(etdist("cc", *words.split()), reason)
    assert list(Path().iterdir()) == [Path("k.c")]


def test_disasm_refuses_other_files():
    Path("notes\033.txt").write_text("text")
    assert_refused(etdist("disasm", "notes\033.txt"), "notes\\x1b.txt is not an ELF")
