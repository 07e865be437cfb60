import numpy as np
import pytest
from click.testing import CliRunner

import etdist
from etdist.cli import main
from etdist.hunt.differences import describe_difference
from etdist.jobs.labels import Label

SOURCE = """#include <platform.h>
typedef struct { uint16_t id; float score; } best;
typedef struct { float *grid; best *bests; void *raw; int32_t *inner; } arguments;
int64_t entry_point(const arguments *args)
{
    uint32_t hart = get_hart_id();
    if (hart < 2) {
        args->grid[7] = hart + 0.5f;
        args->bests[2].score = hart + 0.25f;
        ((char *)args->raw)[9] = hart + 1;
        args->inner[1] = hart + 1;
    }
    return 0;
}
"""


@pytest.fixture(scope="module")
def source(tmp_path_factory):
    (path := tmp_path_factory.mktemp("differences") / "k.c").write_text(SOURCE)
    return path


@pytest.fixture
def device():
    """One of its own, so that buffers are numbered from 0."""
    with etdist.Device("tiny") as device:
        yield device


@pytest.fixture
def staged(device, source):
    buffers = device.alloc((4, 5), np.float32), device.alloc(64), device.alloc(64, name="bytes")
    return device.load(source), [*buffers, device.alloc(256).address + 128]


def assert_typed(report):
    assert "'grid' (buffer 0) differs in 1 of 20 float32 elements; [1, 2] is 0.5, and 1.5" in report
    assert "'bests' (buffer 1) differs in 1 of 8 structs; [2].score is 0.25, and 1.25" in report
    assert "'bytes' (buffer 2) differs in 1 byte; byte 9 is 0x01, and 0x02" in report


def test_a_hunt_gives_differences_in_each_buffers_type(device, staged):
    assert_typed(str(device.hunt(*staged, shires=1, shrink_seconds=0)))


def test_names_and_types_outlast_a_programs_record(device, staged, tmp_path):
    with device.watch() as program:
        device.launch(*staged, shires=1)
    program.save(tmp_path / "k.etrun")
    result = CliRunner().invoke(
        main, ["hunt", str(tmp_path / "k.etrun"), "--record", str(tmp_path / "bug.etrun")]
    )
    assert_typed(result.stdout)


def test_the_command_uses_the_type_of_the_output_file(source, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    words = ["out:g.npy:f32:2x10", "zeros:64", "out:r.npy:i16:32", "out:i.bin:u8:64"]
    report = CliRunner().invoke(main, ["hunt", str(source), *words, "--shrink", "0"]).stdout
    assert "g.npy (buffer 0) differs in 1 of 20 float32 elements; [0, 7] is 0.5" in report
    assert "r.npy (buffer 2) differs in 1 of 32 int16 elements; [4] is 256, and 512" in report
    assert "i.bin (buffer 3) differs in 1 of 16 int32 elements; [1] is 1, and 2" in report


def test_findings_name_buffers_that_the_program_did_not(device, staged, tmp_path):
    device.launch(*staged, shires=1).save(tmp_path / "k.etrun")
    races = etdist.replay(tmp_path / "k.etrun", check=True).races
    assert sorted(race.subject.partition(" (")[0] for race in races) == [
        "byte 20 of the 64-byte buffer 'bests'",
        "byte 4 from the pointer 'inner'",
        "byte 9 of the 64-byte buffer 'bytes'",
        "grid[1, 2], byte 28 of the 80-byte buffer 'grid'",
    ]
    text = " ".join(race.explanation for race in races)
    assert "They wrote 0.5 and 1.5." in text and "They wrote 0.25 and 1.25." in text


@pytest.mark.parametrize(
    ("ours", "usual", "expected"),
    [
        (
            [1.0000001, 2, 9],
            [1, 2, 3],
            "[0] is 1.0000001, and 1.0 in the usual order; the furthest",
        ),
        ([5, np.nan], [1, 2], "the furthest off is [1], with nan for 2.0"),
        ([-0.0], [0.0], "[0] is -0.0, and 0.0"),
        ([-np.nan], [np.nan], "[0] is 0xffc00000, and 0x7fc00000"),
    ],
)
def test_floats_show_how_far_off_they_are(ours, usual, expected):
    pair = (np.array(each, np.float32).view(np.uint8) for each in (ours, usual))
    assert expected in describe_difference(*pair, Label("", np.dtype(np.float32)))
