"""A real GDB against the debugger."""

import queue
import re
import shlex
import shutil
import socket
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import numpy as np
import pytest
from click.testing import CliRunner

import etdist
from etdist import views
from etdist.cli import main
from etdist.debug.server import serve
from tests.etdist.sharing.rig import Rig

needs_gdb = pytest.mark.skipif(not shutil.which("gdb-multiarch"), reason="needs gdb-multiarch")


def run_gdb(command, script):
    words = [word for line in script.strip().splitlines() for word in ("-ex", line.strip())]
    options = ["-nx", "-batch", "-iex", "set debuginfod enabled off"]
    return subprocess.run(
        [*shlex.split(command), *options, *words],
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        timeout=120,
    ).stdout


@contextmanager
def serving(run):
    commands = queue.SimpleQueue()
    with ThreadPoolExecutor(1) as pool:
        outcome = pool.submit(serve, run, tell=commands.put)
        yield commands.get(timeout=120), outcome


def debug(run, script):
    with serving(run) as (command, outcome):
        text = run_gdb(command, script)
    print(text)
    return text, outcome


def values(text):
    return re.findall(r"^\$\d+ = (.*)", text, re.MULTILINE)


@needs_gdb
def test_breakpoints_steps_and_registers(launch, line_of):
    text, outcome = debug(
        launch("count"),
        f"""
        break add
        continue
        print $hartid
        print amount
        continue
        print total
        finish
        print total
        delete
        tbreak {line_of("counted")}
        continue
        next
        next
        print $v3.pi
        print/x $m3
        set $before = $pc
        stepi
        print $pc > $before && $pc <= $before + 4
        info threads 1 2
        continue
        """,
    )
    assert values(text) == ["1", "10", "10", "30", "{7, 7, 7, 7, 7, 7, 7, 7}", "0x5a", "1"]
    assert re.search(r'"hart 0" \(shire 0, ended\)', text)
    assert "exited normally" in text
    assert outcome.result().download(0, np.uint32)[0] == 60


@needs_gdb
def test_each_hart_sees_its_own_copy_and_nothing_can_be_written(launch, line_of):
    text, outcome = debug(
        launch("count", shires=3),
        f"""
        break {line_of("counted")}
        continue
        set var total = 5
        set var $a0 = 5
        print total
        thread 3
        print total
        thread 128
        print total
        print $hartid
        eval "monitor line %p", &total
        monitor line 0x10
        print *(int *)16
        """,
    )
    assert values(text) == ["60", "0", "0", "127"]
    assert re.search(
        r"L1 of hart 1 +dirty 0000003c .*\n +L2 of shire 0 +clean 00000000 .*\n +L3 +00000000", text
    )
    assert "0x10 is not memory" in text
    assert "Writing to memory is not allowed" in text and "does not change the run" in text
    assert text.count("Cannot access memory") == 1
    assert outcome.result() is None


@needs_gdb
@pytest.mark.parametrize("options", [{}, {"seed": 3}, {"timing": True}])
def test_watchpoints_and_going_backwards(launch, options, tmp_path):
    run = launch("count", **options)
    run.save(tmp_path / "count.etrun")
    text, outcome = debug(
        tmp_path / "count.etrun",
        """
        watch total
        continue
        continue
        continue
        print total
        reverse-continue
        print total
        reverse-continue
        print total
        delete
        break add
        reverse-continue
        print amount
        reverse-continue
        print amount
        set $before = $pc
        stepi
        reverse-stepi
        print $pc == $before
        reverse-continue
        continue
        print amount
        detach
        """,
    )
    assert values(text) == ["60", "30", "10", "20", "10", "1", "10"]
    assert "No more reverse-execution history" in text
    debugged = outcome.result()
    assert debugged.schedule == run.schedule and debugged.timing == run.timing
    assert (debugged.download(0) == run.download(0)).all()


@needs_gdb
def test_no_hit_is_lost_while_a_hart_waits_on_the_breakpoint(launch):
    run = launch("meet")
    lines = []
    views.log(run, [0], lines.append)
    atomic = next(line.split()[2] for line in lines if "amoaddg" in line)
    hits = "continue\nprint $hartid\n" * 3
    text, _ = debug(run, f"break *0x{atomic}\n{hits}continue")
    assert values(text) == ["0", "1", "2"]
    assert "exited normally" in text


@needs_gdb
@pytest.mark.parametrize("options", [{}, {"seed": 1}, {"seed": 2}, {"timing": True}])
def test_watchpoints_see_tensor_and_cache_operations(launch, options):
    run = launch("tensors", **options)
    word = [f"*(int *){run.job.span_of(0)[0] + 64 * line}" for line in range(5)]
    script = f"watch {word[1]}\nrwatch {word[2]}\nawatch {word[3]}\nwatch {word[4]}\n"
    text, outcome = debug(run, script + "continue\n" * 5)
    assert re.findall(r"hit Hardware.* watchpoint (\d)", text) == ["1", "2", "3", "4"]
    assert re.findall(r"New value = (\d+)", text) == ["7", "5"]
    assert outcome.result().schedule == run.schedule


@needs_gdb
@pytest.mark.parametrize(
    "condition",
    [
        "$hartid == 70 && (int)amount == -2",
        "$hartid == 70 && on_stack == -2",
        "!($hartid ^ 70) && (int)amount / 2 == -1 && (int)amount % 2 == 0",
        "$hartid >> 1 == 35 && ~$hartid & 1 && (total > 1 << 30 || amount < 0) && -amount * 3 == 6",
    ],
)
def test_gdb_hears_only_of_hits_whose_condition_holds(launch, line_of, condition):
    script = f"break {line_of('busy')} if {condition}\n"
    script += "set debug remote on\ncontinue\nset debug remote off\n"
    text, _ = debug(
        launch("busy", shires=2),
        script + "print $hartid\nprint (int)amount\nstepi 3\nreverse-continue\nprint (int)amount",
    )
    assert values(text) == ["70", "-2", "-2"]
    assert text.count("swbreak:;") == 1


@needs_gdb
def test_one_launch_of_a_shared_run_can_be_debugged():
    with etdist.Device("tiny") as device:
        run = Rig(device).ping_pong()[1]
    script = (
        "break await if value == 5\ncontinue\nprint $hartid\nreverse-continue\ndelete\ncontinue"
    )
    text, outcome = debug(run, script)
    assert values(text) == ["64"] and "exited normally" in text
    assert outcome.result().prints == run.prints


@needs_gdb
def test_a_record_from_ray_works_with_gdb_and_every_view(kernels, tmp_path):
    def command(*words):
        result = CliRunner().invoke(main, list(map(str, words)), catch_exceptions=False)
        assert result.exit_code == 0, result.output
        return result.stdout

    record, timeline = tmp_path / "r.etrun", tmp_path / "t.json"
    shown = "--profile", "--log", "64", "--trace", timeline
    kernel = kernels, "-DKERNEL=meet", "zeros:4096", "--config=tiny"
    on_ray = command("run", *kernel, "--engine=ray", "--record", record, *shown)
    first = timeline.read_text()
    assert "hart 64" in on_ray and "kernels.c:" in on_ray and "hart 127" in first
    assert (command("replay", record, *shown), timeline.read_text()) == (on_ray, first)
    script = (
        "break meet if $hartid == 65\ncontinue\nprint $hartid\nreverse-continue\ndelete\ncontinue"
    )
    text, _ = debug(record, script)
    assert values(text) == ["65"] and "No more reverse" in text and "exited normally" in text


@needs_gdb
def test_a_fault_stops_at_its_line(launch, line_of):
    text, outcome = debug(launch("fault"), "continue\nprint $hartid\nbacktrace\ndetach")
    assert "hart 2 took a store access fault at 0x0" in text and "SIGSEGV" in text
    assert values(text) == ["2"]
    assert line_of("fault") in text and "in entry_point" in text
    assert isinstance(outcome.exception(), etdist.KernelFault)


@needs_gdb
def test_a_hang_stops_with_its_explanation(launch):
    text, outcome = debug(launch("hang"), "continue\ninfo threads 3\ncontinue")
    assert "the kernel hangs" in text and "(shire 0, waiting for a credit)" in text
    assert "exited with code 01" in text
    assert isinstance(outcome.exception(), etdist.Deadlock)


@needs_gdb
def test_the_command_debugs_a_kernel_and_saves_its_output(kernels, tmp_path):
    words = ["debug", kernels, "-DKERNEL=count", "--config=tiny", f"out:{tmp_path}/a b.npy:u32:2"]
    command = [sys.executable, "-m", "etdist", *words]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as server:
        try:
            invitation = next(line for line in server.stderr if "gdb-multiarch" in line)
            text = run_gdb(invitation, "tbreak add\ncontinue\nprint amount\ncontinue")
            assert server.wait(60) == 0
        finally:
            server.kill()
    assert values(text) == ["10"]
    assert np.load(tmp_path / "a b.npy").tolist() == [60, 1]


def test_bad_packets_get_errors_and_ctrl_c_interrupts(launch):
    with serving(launch("forever", max_instructions=10**8)) as (command, outcome):
        host, port = re.search(r"remote (.*):(\d+)", command).groups()
        assert host == "127.0.0.1"
        with socket.create_connection((host, int(port))) as peer:

            def ask(packet, tail=b""):
                peer.sendall(b"$" + packet + b"#00" + tail)
                reply = b""
                while reply[-3:-2] != b"#":
                    reply += peer.recv(4096)
                return reply[2:-3]

            for packet in b"m", b"mzz,1", b"m-40,8", b"p999", b"Hg41", b"Z9,0,0", b"qRcmd,f":
                assert ask(packet) == b"E01"
            assert ask(b"\xff") == ask(b"") == b""
            assert ask(b"c", b"\x03").startswith(b"T02")
    assert outcome.result() is None


def test_a_port_in_use_is_bad_input(launch):
    refusal = pytest.raises(etdist.InputError, match="cannot listen on port")
    with socket.create_server(("127.0.0.1", 0)) as other, refusal:
        serve(launch("count"), other.getsockname()[1])
