import shlex
from pathlib import Path

import numpy as np
import pytest
from click.testing import CliRunner

from etdist.cli import main
from etdist.record import file

KERNELS = Path(__file__).with_name("kernels.c")
ARGUMENTS = "out:out.npy:u32:2048", "zeros:64", "--config", "tiny"


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def etdist(*words):
    return CliRunner().invoke(main, list(map(str, words)), catch_exceptions=False)


def test_a_failing_run_prints_a_command_that_repeats_it():
    etdist("cc", KERNELS, "-DKERNEL=faults", "-o", "k.elf")
    Path("k.elf").rename("-my $k.elf")
    Path("-my__k.etrun").write_text("precious")
    first = etdist("run", "./-my $k.elf", *ARGUMENTS)
    *message, advice = first.stderr.splitlines()
    assert advice == "replay: etdist replay ./-my__k-2.etrun"
    assert Path("-my__k.etrun").read_text() == "precious"
    second = etdist(*shlex.split(advice)[2:], "--buffer", "1", "count.bin")
    assert (second.exit_code, second.stdout) == (1, "[hart 70] last words\n")
    assert second.stderr.splitlines() == message
    assert np.fromfile("count.bin", np.uint32)[0] == 4 * 128


def test_a_record_that_cannot_be_saved_does_not_hide_the_failure(monkeypatch):
    def fill_the_disk(*_):
        raise OSError(28, "No space left on device")

    monkeypatch.setattr(file, "write", fill_the_disk)
    result = etdist("run", KERNELS, "-DKERNEL=hangs", *ARGUMENTS)
    assert result.exit_code == 1
    assert "hangs" in result.stderr
    assert "no record was saved: cannot write kernels.etrun: No space" in result.stderr
    assert not list(Path().iterdir())


def test_a_good_run_is_recorded_on_request():
    assert etdist("run", KERNELS, "-DKERNEL=tickets", *ARGUMENTS, "--record", "r").exit_code == 0
    assert etdist("replay", "r", "--buffer", "0", "again.bin").exit_code == 0
    assert Path("again.bin").read_bytes() == np.load("out.npy").tobytes()
    for words, reason in [
        (["r", "--buffer", "0", "r"], "is an input"),
        (["r", "--buffer", "2", "x"], "from 0 to 1"),
        (["out.npy"], "out.npy is not an etdist record"),
    ]:
        result = etdist("replay", *words)
        assert result.exit_code == 2
        assert reason in result.stderr
