import re
import shlex
import subprocess
import sys

from click.testing import CliRunner

from etdist.cli import main

TESTS = """
import pytest

def test_seed(device, etdist_seed):
    kernel = device.load("kernel.c", ["-DRESULT=0"])
    assert device.config.name == "tiny"
    assert device.launch(kernel).schedule.seed == etdist_seed
    assert device.launch(kernel, seed=99).schedule.seed == 99

def test_fails_once(device, etdist_seed):
    device.launch(device.load("kernel.c", ["-DRESULT=0"]))
    assert etdist_seed != 1

def test_faults_once(device, etdist_seed):
    device.launch(device.load("kernel.c", [f"-DRESULT={-7 * (etdist_seed == 2)}"]))

class TestOwnFixture:
    @pytest.fixture
    def device(self):
        return "mine"

    def test_is_left_alone(self, device):
        assert device == "mine"
"""


def pytest_in(folder, tests, *words):
    (folder / "test_it.py").write_text(tests)
    (folder / "kernel.c").write_text("long entry_point(void) { return RESULT; }")
    command = [sys.executable, "-m", "pytest", "-p", "etdist.pytest_plugin", *words]
    temporary = f"--basetemp={folder / 'with space'}"
    return subprocess.run([*command, temporary], cwd=folder, capture_output=True, text=True).stdout


def test_seeds_multiply_tests_and_a_failure_can_be_replayed(tmp_path):
    output = pytest_in(tmp_path, TESTS, "--etdist-seeds=3", "--etdist-config=tiny")
    assert "2 failed, 8 passed" in output
    assert re.findall(r"FAILED \S+::(\S+)", output) == [
        "test_fails_once[seed1]",
        "test_faults_once[seed2]",
    ]
    commands = re.findall("^replay: etdist (.*)", output, re.MULTILINE)
    sound, faulty = (CliRunner().invoke(main, shlex.split(each)) for each in commands)
    assert (sound.exit_code, faulty.exit_code) == (0, 1)
    assert "returned the error -7" in faulty.stderr


def test_other_projects_do_not_load_the_simulator(tmp_path):
    tests = """import sys
def test_it():
    assert "etdist.pytest_plugin" in sys.modules
    assert not {"numpy", "click", "llvmlite", "etdist.api.device"} & set(sys.modules)
"""
    assert "1 passed" in pytest_in(tmp_path, tests)


CHECKED = """
import numpy as np
import pytest

def launch(device, result):
    return device.launch(device.load("kernel.c", [f"-DRESULT={result}"]), shires=1)

RACY = "({ static volatile int all[64]; all[__builtin_frame_address(0) != 0]++; 0; })"

def test_clean(device):
    launch(device, 0)

def test_racy(device):
    launch(device, 0), launch(device, RACY), launch(device, 0)

def test_racy_and_wrong(device):
    launch(device, RACY), launch(device, 0)
    assert False

@pytest.mark.xfail(strict=True)
def test_known_race(device):
    launch(device, RACY)

def test_leaves_a_kernel_running(device):
    device.stream().launch(device.load("kernel.c", ["-DRESULT=({ for (;;); 0; })"]), shires=1)
"""


def test_a_finding_fails_its_test_and_can_be_replayed(tmp_path):
    output = pytest_in(tmp_path, CHECKED, "--etdist-check", "--etdist-config=tiny")
    assert "2 failed, 2 passed, 1 xfailed" in output
    assert output.count("missing: ") >= 2
    commands = re.findall("^ *replay: +etdist (.*)", output, re.MULTILINE)
    assert len(set(commands)) == 2
    for each in set(commands):
        result = CliRunner().invoke(main, shlex.split(each))
        assert (result.exit_code, "race: " in result.stdout) == (1, True)
