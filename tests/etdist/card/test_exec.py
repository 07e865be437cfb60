"""`etdist exec` as a process, and the protocol as programs in C and Python meet it."""

import shlex
import signal
import subprocess
import sys
from pathlib import Path

import pytest
from click.testing import CliRunner

import etdist
from etdist.cli import main
from etdist.toolchain.locations import ZIG

HERE = Path(__file__).parent


def test_every_command_and_error(execute):
    pytest_ = sys.executable, "-m", "pytest", "-q", "--noconftest", "-p", "no:cacheprovider"
    status, output, remarks = execute("--cards=2", "--patience=2", *pytest_, HERE / "on_cards.py")
    assert status == 0, output + remarks
    assert "a launch was refused: tiny has the shires 0x3, not 0x4" in remarks
    assert "(deeds.elf) failed: the kernel hangs" in remarks and "raise --patience" in remarks
    assert "[hart 0] the value is 41" in remarks and "Traceback" not in remarks


def test_a_host_in_c_with_its_kernel_inside_it(execute, kernel):
    flags = "-O2", "-UNDEBUG", "-D_FORTIFY_SOURCE=2", "-D_FILE_OFFSET_BITS=64"
    subprocess.run(["cc", *flags, f'-DKERNEL="{kernel}"', HERE / "host.c"], check=True)
    status, output, remarks = execute("./a.out")
    assert (status, output) == (3, "1 card, sum 42, statuses 0 and 2\n")
    assert "launch 2 (adder) failed: hart 0 (shire 0) took a store access fault at 0x8" in remarks
    assert "at kernel.c:21" in remarks and "replay: etdist replay adder.etrun" in remarks
    with pytest.raises(etdist.KernelFault, match=r"kernel\.c:21"):
        etdist.replay("adder.etrun")


def test_input_output_and_options_are_the_programs(execute):
    script = 'read line; echo "$line $1"; echo aside >&2; exit 7'
    assert execute("sh", "-c", script, "sh", "--check", stdin="in\n") == (
        7,
        "in --check\n",
        "aside\n",
    )


# It says when it is loaded. An earlier kill would take the preload library from its loader.
SLEEP = f"exec {shlex.quote(sys.executable)} -c 'import time; print(flush=True); time.sleep(600)'"


@pytest.mark.parametrize(
    ("script", "number", "status"),
    [
        ("trap 'exit 9' USR1; echo; while :; do sleep 0.05; done", signal.SIGUSR1, 9),
        (SLEEP, signal.SIGTERM, -signal.SIGTERM),
        (SLEEP, signal.SIGKILL, -signal.SIGKILL),
    ],
)
def test_signals_pass_through_and_nothing_is_left(start, tmp_path, script, number, status):
    process = start("sh", "-c", script, TMPDIR=str(tmp_path))
    process.stdout.readline()
    [private] = tmp_path.iterdir()
    assert private.stat().st_mode & 0o077 == 0
    process.send_signal(number)
    # The pipes close only once the program and the server have both ended.
    assert process.communicate(timeout=60) == ("", "")
    assert process.returncode == status and not any(tmp_path.iterdir())


def test_what_cannot_be_run_is_refused(kernel, tmp_path):
    (text := tmp_path / "notes").write_text("")
    for words, message in (
        (["no-such-program"], "there is no such program"),
        ([text], "it is not an executable file"),
        ([ZIG], "is linked statically"),
        (["--launches", "3..1", "true"], "give a number or a range"),
    ):
        result = CliRunner().invoke(main, ["exec", *map(str, words)])
        assert result.exit_code == 2 and message in result.stderr


def test_a_bad_option_stops_the_program_from_starting(execute):
    status, output, remarks = execute("--symbols", HERE / "host.c", "echo", "started")
    assert (status, output) == (2, "") and "has no kernel's ELF in it" in remarks
