"""What a card lets pass in silence gives its bytes here, and a message."""

import struct
import warnings
from pathlib import Path

import numpy as np
import pytest
from click.testing import CliRunner

import etdist
from etdist.cli import main

SOURCE = Path(__file__).with_name("lapses.c")
ACCESSES = "store load global_store global_load local_add scatter gather tensor_in tensor_out"
pytestmark = pytest.mark.filterwarnings("error::etdist.KernelWarning")


@pytest.fixture
def device():
    with etdist.Device("tiny") as opened:
        yield opened


@pytest.fixture
def launch(device):
    def launch(name, index=0, words=16, on=device, **options):
        a, launch.b = on.upload(np.zeros(words, np.uint32)), on.upload(np.zeros(16, np.uint32))
        args = struct.pack("<QQq", a.address, launch.b.address, index)
        return on.launch(on.load(SOURCE, [f"-DKERNEL={name}"]), args, **options)

    return launch


def only_warning(launch, *arguments, **options):
    with pytest.warns(etdist.KernelWarning) as caught:
        run = launch(*arguments, **options)
    assert [each.message for each in caught] == run.warnings
    (warning,) = run.warnings
    assert warning.hart == 70
    assert f"hart 70 (shire 1) at {warning.location}" in str(warning)
    return run, warning


@pytest.mark.parametrize("index", [16, 32, 1024, 100_000, -16])
@pytest.mark.parametrize("name", ACCESSES.split())
def test_an_access_outside_every_buffer_is_named(launch, name, index):
    run, warning = only_warning(launch, name, index)
    assert warning.kind == "out of bounds"
    assert f"byte {4 * index} of the 64-byte buffer" in str(warning)
    assert not run.download(launch.b).any()


@pytest.mark.parametrize("name", [*ACCESSES.split(), "evict_only"])
def test_an_access_inside_is_not(launch, name):
    assert launch(name, 12).warnings == []


def test_a_store_just_past_a_ragged_end_is_named_with_its_line(launch):
    assert launch("overrun", 99_998, words=99_999).warnings == []
    _, warning = only_warning(launch, "overrun", 99_999, words=99_999)
    assert "byte 399996 of the 399996-byte buffer" in str(warning)
    line = SOURCE.read_text().splitlines()[int(warning.location.removeprefix("lapses.c:")) - 1]
    assert "KERNEL(" in line


@pytest.mark.parametrize("options", [{}, {"seed": 3}, {"timing": True}], ids=str)
@pytest.mark.parametrize(
    ("name", "bit"),
    [
        ("null_load", 7),
        ("null_store", 7),
        ("null_evict", 7),
        ("bad_transform", 1),
        ("unpaired", 6),
        ("own_partner", 9),
        ("no_scratchpad", 4),
    ],
)
def test_an_operation_that_sets_tensor_error_is_named(launch, name, bit, options):
    _, warning = only_warning(launch, name, **options)
    assert warning.kind == "tensor error"
    assert f"tensor_error bit {bit}" in str(warning)
    assert warning.location.startswith("lapses.c:")


def test_a_counter_that_is_not_modelled_says_so_even_when_checked(launch):
    run, warning = only_warning(launch, "icache_counter", check=True)
    assert (warning.kind, run.races) == ("not modelled", [])


def test_a_change_of_mode_that_drops_a_store_is_named(launch):
    run, warning = only_warning(launch, "mode_change")
    assert (warning.kind, warning.address) == ("dropped stores", launch.b.address)
    assert run.download(launch.b, np.uint32)[0] == 0
    assert launch("mode_change", 1).download(launch.b, np.uint32)[0] == 42


@pytest.mark.parametrize(
    ("name", "index", "kind"),
    [
        ("store", 32, "out of bounds"),
        ("unpaired", 0, "tensor error"),
        ("mode_change", 0, "dropped stores"),
    ],
)
def test_the_checker_makes_a_finding_of_it(launch, name, index, kind):
    assert [race.kind for race in launch(name, index, check=True).races] == [kind]


def test_it_comes_from_ray_and_from_a_replay(launch):
    with etdist.Device("tiny", engine="ray") as device:
        run, warning = only_warning(launch, "null_load", on=device)
    assert str(only_warning(etdist.replay, run)[1]) == str(warning)


def test_a_stream_warns_even_if_nobody_looks_at_the_run(device):
    kernel, args = device.load(SOURCE, ["-DKERNEL=null_load"]), bytes(24)
    with pytest.warns(etdist.KernelWarning), device.stream() as stream:
        stream.launch(kernel, args)


def test_a_loop_of_launches_warns_once(device):
    kernel = device.load(SOURCE, ["-DKERNEL=null_load"])
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("default")
        assert all(device.launch(kernel, bytes(24)).warnings for _ in range(3))
    assert len(caught) == 1


@pytest.mark.parametrize(("options", "status"), [([], 0), (["--check"], 1)])
def test_the_command_shows_it(tmp_path, monkeypatch, options, status):
    monkeypatch.chdir(tmp_path)
    words = [
        "run",
        str(SOURCE),
        "-DKERNEL=store",
        "zeros:64",
        "zeros:64",
        "i64:32",
        "--config=tiny",
    ]
    warnings.simplefilter("default")
    result = CliRunner().invoke(main, [*words, *options])
    assert result.exit_code == status
    assert "out of bounds" in (result.stdout if options else result.stderr)
