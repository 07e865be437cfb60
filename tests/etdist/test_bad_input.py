"""Bad input as the command line answers it, and kernels that do anything at all."""

import os
import subprocess
import sys
from pathlib import Path

import pytest
from click.testing import CliRunner

import etdist
from etdist.cli import main
from etdist.toolchain import compile_kernel

CLEAR = "\x1b[2J"
TRAP = "int entry_point(void *args) { __builtin_trap(); }\n"


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    folder = tmp_path_factory.mktemp("inputs")
    (folder / f"{CLEAR}.c").write_text(TRAP)
    elf = compile_kernel([folder / f"{CLEAR}.c"])
    contents = {
        "ok.elf": elf,
        "empty.elf": b"",
        "cut.elf": elf[:300],
        "foreign.elf": elf[:18] + b"\x3e" + elf[19:],
        "key.toml": b"shirez = 3",
        "value.toml": b"shires = 99",
        "wrong.c": b"int entry_point(void) { return nothing; }",
    }
    for name, content in contents.items():
        (folder / name).write_bytes(content)
    return folder


@pytest.fixture
def run(files, monkeypatch):
    monkeypatch.chdir(files)
    return lambda *words: CliRunner().invoke(
        main, ["run", "--config", "tiny", *words], catch_exceptions=False, color=True
    )


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        ("missing.elf", "No such file"),
        ("empty.elf", "is empty"),
        ("cut.elf", "cut short"),
        ("foreign.elf", "another processor"),
        ("ok.elf --shires 0", "--shires 0"),
        ("ok.elf --shires 4", "0x1 to 0x3"),
        ("ok.elf" + " u64:1" * 84_000, "the limit is"),
        ("ok.elf zeros:-1", "zeros:-1"),
        ("ok.elf zeros:40000000000", "cannot allocate"),
        ("ok.elf --config key.toml", "shirez"),
        ("ok.elf --config value.toml", "99"),
        ("ok.elf --shires 1 --log 64", "hart 64"),
        ("ok.elf --shires 1 --trace t --trace-shires 2", "none of the run's shires"),
        ("ok.elf --seed x", "--seed"),
        ("ok.elf --sead 1", "--sead"),
        ("", "KERNEL"),
        (f"{CLEAR}.elf", r"\x1b[2J.elf"),
    ],
    ids=lambda value: ascii(value[:30]),
)
def test_bad_input_gets_one_line_and_status_2(run, words, cause):
    result = run(*words.split())
    [line] = result.stderr.splitlines()
    assert (result.exit_code, result.stdout) == (2, "")
    assert line.startswith("etdist: ")
    assert cause in line


def test_a_c_error_shows_the_compilers_message(run):
    result = run("wrong.c")
    assert result.exit_code == 2
    assert "wrong.c:1:32: error: use of undeclared identifier 'nothing'" in result.stderr


def test_a_stray_word_cannot_steer_the_terminal():
    assert r"\x1b[2J" in CliRunner().invoke(main, ["disasm", "k", CLEAR], color=True).stderr


def test_an_error_in_python_cannot_steer_the_terminal(device, files):
    with pytest.raises(etdist.KernelFault) as caught:
        device.launch(device.load(files / f"{CLEAR}.c"), shires=1)
    assert r"\x1b[2J.c:1" in str(caught.value)


def test_random_kernels_leave_the_host_unharmed():
    """Seeds 2 and 3 are timed and optimised. The C library spoils memory as it is freed."""
    child = subprocess.run(
        [sys.executable, Path(__file__).with_name("wild_kernels.py"), "1", "3", "40"],
        env={**os.environ, "MALLOC_PERTURB_": "165"},
        capture_output=True,
        text=True,
        check=False,
    )
    assert child.stdout.endswith("survived\n"), child.stdout[-40:] + child.stderr
