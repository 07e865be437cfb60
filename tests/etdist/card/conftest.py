import os
import subprocess
import sys
from pathlib import Path

import pytest

from etdist.toolchain import compile_kernel

HERE = Path(__file__).parent


@pytest.fixture(scope="session")
def kernel(tmp_path_factory):
    path = tmp_path_factory.mktemp("card") / "deeds.elf"
    path.write_bytes(compile_kernel([HERE / "kernel.c"]))
    return path


@pytest.fixture
def start(kernel, tmp_path, monkeypatch):
    """Starts `etdist exec` on tiny cards, in an empty folder."""
    monkeypatch.chdir(tmp_path)
    environment = os.environ | {
        "KERNEL": str(kernel),
        "PYTHONPATH": str(HERE.parents[2]),
        "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1",
    }
    started = []

    def start(*words, **variables):
        command = [sys.executable, "-m", "etdist", "exec", "--config", "tiny", *map(str, words)]
        pipes = dict.fromkeys(["stdin", "stdout", "stderr"], subprocess.PIPE)
        started.append(subprocess.Popen(command, env=environment | variables, text=True, **pipes))
        return started[-1]

    yield start
    for process in started:
        with process:
            process.kill()


@pytest.fixture
def execute(start):
    """Gives the exit status, and what went to standard output and standard error."""

    def execute(*words, stdin=""):
        output = (process := start(*words)).communicate(stdin, timeout=600)
        return process.returncode, *output

    return execute
