import dataclasses
import subprocess
import sys
from pathlib import Path

import pytest

from etdist import configs
from noc.config import Config, ConfigError


@pytest.fixture
def load_file(tmp_path):
    def load(content):
        path = tmp_path / "my chip.toml"
        path.write_bytes(content)
        return configs.load(str(path))

    return load


def test_default_is_the_real_chip():
    real = configs.load()
    assert real == Config("et-soc1", 32, 32 << 30, 512 << 10, 2560 << 10, 600, real.timing)


@pytest.mark.parametrize(("name", "shires"), [("small", 4), ("tiny", 2)])
def test_smaller_chips_differ_only_in_shires(name, shires):
    assert configs.load(name) == dataclasses.replace(configs.load(), name=name, shires=shires)


@pytest.mark.parametrize("content", [b"mhz = 800\n", b"\xef\xbb\xbf# mine\r\nmhz = 800\r\n"])
def test_file_overrides_the_real_chip(load_file, content):
    assert load_file(content) == dataclasses.replace(configs.load(), name="my chip", mhz=800)


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"shire = 4", "unknown key 'shire'; the keys are name, shires"),
        (b"[l2]\nbytes = 4", "unknown key 'l2'"),
        (b"shires = 0", "shires must be .* 1 to 32, not 0"),
        (b"shires = 33", "shires must be"),
        (b"shires = true", "shires must be"),
        (b"shires = 4.0", "shires must be"),
        (b"l2_bytes = 3072", "power of two"),
        (b"l2_bytes = '512 KB'", "number of bytes"),
        (b"l2scp_bytes = 65537", "steps of 64 KB"),
        (b"l2scp_bytes = 0x810000", "to 8 MB"),
        (b"dram_bytes = 4096", "from 128 MB"),
        (b"mhz = -1", "mhz must be"),
        (b'name = "\\u001b[2J"', "printable"),
        (b"shires: 4", "not valid TOML.*line 1"),
        ("shires = 4".encode("utf-16"), "not UTF-8"),
    ],
)
def test_bad_file_names_the_cause(load_file, content, cause):
    with pytest.raises(ConfigError, match=f"my chip.toml.*{cause}"):
        load_file(content)


@pytest.mark.parametrize("name", ["huge", "", ".", "a\0b"])
def test_unknown_name_lists_the_built_in_ones(name):
    with pytest.raises(ConfigError, match="et-soc1, small, tiny"):
        configs.load(name)


def test_dict_round_trip():
    config = configs.load("tiny")
    assert configs.from_dict(config.as_dict()) == config


@pytest.mark.parametrize(("values", "cause"), [({"name": "x"}, "missing key"), ([1], "table")])
def test_bad_dict(values, cause):
    with pytest.raises(ConfigError, match=cause):
        configs.from_dict(values)


def test_a_file_changes_some_timing_values_and_keeps_the_rest(load_file):
    real, changed = configs.load(), load_file(b"[timing]\ndram_gbps = 150.5\n")
    assert dict(changed.timing) == {**real.timing, "dram_gbps": 150.5}


def test_values_without_timing_take_the_real_chips():
    values = configs.load("tiny").as_dict()
    del values["timing"]
    assert configs.from_dict(values) == configs.load("tiny")


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"timing = 3", "timing must be a table"),
        (b"[timing]\nhop = 3", "unknown key 'hop' under .timing.*hop_ns"),
        (b"[timing]\ndram_gbps = 0", "dram_gbps must be a number from 1"),
        (b"[timing]\nhop_ns = nan", "hop_ns must be"),
        (b"[timing]\nmisses_in_flight = 1.5", "whole number from 1 to 8"),
        (b"[timing]\nl3_bytes = 3000", "power of two"),
        (b"[timing]\nmesh = ['0 1']", "mesh must name each"),
    ],
)
def test_bad_timing_names_the_cause(load_file, content, cause):
    with pytest.raises(ConfigError, match=cause):
        load_file(content)


def test_the_package_has_every_config_of_the_project():
    files = (Path(__file__).parents[2] / "configs").iterdir()
    shipped = {path.name: path.read_bytes() for path in configs.BUILT_IN.values()}
    assert {path.name: path.read_bytes() for path in files} == shipped


def test_a_users_own_configs_package_is_theirs(tmp_path):
    (tmp_path / "configs").mkdir()
    (tmp_path / "configs/__init__.py").write_text("mine = 7")
    program = "import configs, etdist; print(configs.mine, etdist.Device('tiny').config.shires)"
    assert subprocess.check_output([sys.executable, "-c", program], cwd=tmp_path) == b"7 2\n"
