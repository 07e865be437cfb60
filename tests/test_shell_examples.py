"""The shell commands of the manual and of each `--help` run, in order, in a scratch folder.

A block that starts with `$` also has the output, which must match but for its numbers.
"""

import os
import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from click.testing import CliRunner

from etdist.cli import SUBCOMMANDS, main
from tests.etdist.debug.test_gdb import run_gdb
from tests.test_docs import PAGES, ROOT, save_files

# These are only parsed: they need other machines or programs, or take minutes and have their tests.
NOT_RUN = (
    r"^(ray|export|python3 -m venv|pytest -n) |--address|naive-study|--silicon|--overheads"
    r"|llama-simple|^ETDIST_MODEL="
)
# CI installs the package, and `sys_emu` is not there. The rest only makes the work smaller.
CHANGES = {
    r"^pip install \S+( '\S+')?( && |$)": "",
    r"^SYS_EMU=\S+ ": "",
    r"^etdist bench.*": r"\g<0> --scale 0.01 --repeat 1",
    r"^etdist bench(?= -)": "etdist bench barrier",
    r"^etdist sweep[^>]*": r"\g<0> --config tiny ",
    r"n=\d\d\d[\d,.:x]*": "n=32,64",
    r"--(etdist-)?seeds \d\d+": r"--\1seeds 2",
    r"--port \d+": "--port 0",
}
NUMBER = re.compile(r"\b(0x)?[\da-f_]*\d[\da-f_,.]*")


@pytest.fixture(scope="module")
def scratch(tmp_path_factory):
    """Always the same folder, so that builds are cached."""
    return tmp_path_factory.mktemp("shell") / "a folder"


@pytest.fixture(autouse=True)
def folder(scratch, monkeypatch):
    shutil.rmtree(scratch, ignore_errors=True)
    scratch.mkdir()
    monkeypatch.chdir(scratch)
    monkeypatch.setenv("PATH", str(Path(sys.executable).parent), prepend=os.pathsep)
    monkeypatch.setenv("PYTHONPATH", str(ROOT))
    monkeypatch.setenv("PYTEST_PLUGINS", "etdist.pytest_plugin")
    monkeypatch.delenv("SYS_EMU", raising=False)
    assert CliRunner().invoke(main, ["demo", "--copy", "kernels"]).exit_code == 0


def examples(page):
    """Pairs of a command and, if the page shows it, its output."""
    for language, block in re.findall(r"^ *```(sh|text)\n(.*?)```", page.read_text(), re.S | re.M):
        if language == "sh":
            yield from ((line, None) for line in block.replace("\\\n", " ").splitlines())
        elif block.startswith("$ "):
            yield from (each.split("\n", 1) for each in re.split(r"(?m)^\$ ", block)[1:])


def parse(command):
    if found := re.search(r"\betdist (\w+)([^>]*)", command):
        context = main.make_context("etdist", [found[1]])
        main.get_command(context, found[1]).make_context(found[1], shlex.split(found[2]), context)


def debug(command):
    if not shutil.which("gdb-multiarch"):
        return None
    with subprocess.Popen(shlex.split(command), stderr=subprocess.PIPE, text=True) as server:
        try:
            output = server.stderr.readline() + (invitation := server.stderr.readline())
            assert "exited normally" in run_gdb(invitation, "continue")
            assert server.wait(60) == 0
        finally:
            server.kill()
    return re.sub(r"\S+/kernel.elf", "/tmp/tmpk3x9/kernel.elf", output)


def shape(text):
    return " ".join(NUMBER.sub("0", text).split())


def try_out(command, shown=None):
    command = re.sub(r"\s+#.*", "", command).strip()
    parse(command)
    for old, new in CHANGES.items():
        command = re.sub(old, new, command)
    if not command or re.search(NOT_RUN, command):
        return
    if command.startswith("etdist debug"):
        output = debug(command)
    else:
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
        result = subprocess.run(["bash", "-c", command], **pipes, timeout=600)
        output, has_failed = result.stdout, "replay: " in (shown or "")
        assert result.returncode == has_failed, f"{command}\n{output}"
    for line in shown.splitlines() if shown and output is not None else []:
        assert shape(line.removesuffix("...")) in shape(output), f"{command}\n{output}"


@pytest.mark.parametrize("page", [p for p in PAGES if any(examples(p))], ids=lambda p: p.name)
def test_the_manuals_commands_work(page):
    save_files(page)
    for command, shown in examples(page):
        try_out(command, shown)


@pytest.mark.parametrize("words", [[], *([name] for name in SUBCOMMANDS)], ids=str)
def test_each_help_has_examples_that_work(words):
    text = CliRunner().invoke(main, [*words, "-h"]).stdout
    commands = re.search(r"Examples?:\n(.*?)\n\n", text.replace("\\\n", " "), re.S)[1].splitlines()
    assert any(" ".join(["etdist", *words]) in command for command in commands)
    for command in commands:
        try_out(command)
