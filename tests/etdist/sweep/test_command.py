import csv
import io
import json
from pathlib import Path

import pytest
from click.testing import CliRunner

from etdist.cli import main
from etdist.sweep import Point, Sweep, notation

KERNEL = str(Path(__file__).with_name("kernels.c"))
WORDS = KERNEL, "random:f32:{16*n}", "out:c.npy:f32:{n}x16", "zeros:64", "u64:{kind}", "u64:{n}"


def sweep(*words):
    return CliRunner().invoke(main, ["sweep", "--config", "small", *words], catch_exceptions=False)


def test_a_table_and_plots_show_failures_in_place_of_speed_ups(tmp_path):
    folder = tmp_path / "new $ folder"
    result = sweep(*WORDS, "--vary", "n=256,512", "--vary", "kind=0,1", "--plots", str(folder))
    rows = [line.split() for line in result.stdout.splitlines()[1:]]
    failed = [row[:3] for row in rows if row[4:8] == ["-", "-", "-", "FAILED:"]]
    assert failed == [[n, "1", shires] for n in ("256", "512") for shires in "12"]
    assert result.exit_code == 1
    assert "4 of 12 points failed" in result.stderr
    assert {path.name: path.read_bytes()[1:4] for path in folder.iterdir()} == dict.fromkeys(
        ["scaling.png", "throughput.png", "mesh.png"], b"PNG"
    )


def test_csv_and_json_agree():
    words = *WORDS, "--vary=n=256", "--vary=kind=0", "--shires=1,0b110", "--flop=16*n"
    words += "-DFACTOR={factor}", "--vary=factor=2,+3"
    points = json.loads(sweep(*words, "--json").stdout)
    rows = list(csv.DictReader(io.StringIO(sweep(*words, "--csv").stdout)))
    assert [(p["factor"], p["mask"]) for p in points[1:3]] == [(2, "0x6"), ("+3", "0x1")]
    assert [row["factor"] for row in rows] == ["2", "2", "'+3", "'+3"]
    for point, row in zip(points, rows, strict=True):
        assert float(row["gflops"]) == point["gflops"] == 4096 / point["seconds"] / 1e9
        assert int(row["l3 cycles"]) == point["breakdown"]["l3"]


def test_text_stays_text(tmp_path):
    texts = "=1+1", " @x", 'a,"b"\nc', "a\rb", r"$\nothing$", -5
    result = Sweep([Point({"x": text}, 1, None, "-bad", None, None, 0) for text in texts])
    rows = list(csv.DictReader(io.StringIO(result.to_csv())))
    assert [row["x"] for row in rows] == ["'=1+1", "' @x", *texts[2:5], "-5"]
    assert rows[0]["failure"] == "'-bad"
    assert Sweep(result.points[4:]).plot(tmp_path, texts[4]) == [tmp_path / "throughput.png"]


@pytest.mark.parametrize(
    "words", [("gemm", "m=40", "n=50", "k=30"), ("barrier", "rounds=2"), ("tensor", "scale=0.001")]
)
def test_built_ins_match_numpy_under_any_mask(words):
    result = sweep(words[0], *(f"--vary={x}" for x in words[1:]), "--shires=1,0b1010", "--json")
    verdicts = [(p["failure"], p["compared_with"]) for p in json.loads(result.stdout)]
    assert verdicts == [(None, "the expected answer")] * 2


def test_notation():
    grid = notation.parse_variations([" n = 1, 16..50:16 ,64..1024:x4", "x=-1.5,FP16,010,0x10"])
    assert grid == {"n": [1, 16, 32, 48, 64, 256, 1024], "x": [-1.5, "FP16", "010", "0x10"]}
    assert notation.parse_shires("1..4:x2,0xF0,0b11") == ([1, 2, 4], [0xF0, 3])
    assert notation.fill("{{n}}:{x}:{(n + x) / 2}", {"n": 4, "x": "0x10"}) == "{n}:0x10:10"


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        (["matmull"], "neither a file nor one of"),
        (["missing.c"], "no such file"),
        (["matmul", "--vary=m=1"], "only n"),
        (["matmul", "--vary=n=17"], "with n=17: n must be a multiple of 16"),
        (["matmul", "u32:1"], "its own arguments"),
        (["matmul", "--shires=0"], "from 1 to 4"),
        (["matmul", "--shires=F"], "neither a count"),
        (["matmul", "--shires=1,,2"], "write values like"),
        (["matmul", "--vary=n=16..1"], "must go up"),
        (["matmul", "--vary=n=16..64:x1"], "must go up"),
        (["matmul", "--vary=n=1..99999999999"], "at most"),
        (["matmul", "--vary=n"], "name each parameter"),
        (["matmul", "--plots", KERNEL], "cannot write"),
        (["matmul", "--csv", "--json"], "not both"),
        ([KERNEL, "--vary=n=1"], "nothing uses {n}"),
        ([KERNEL, "u32:{n}"], "add --vary n="),
        ([KERNEL, "u32:{1/0}"], "cannot work out"),
        ([KERNEL, "u32:{print(1)}"], "cannot work out"),
        ([KERNEL, "u8:{n}", "--vary=n=256"], "with n=256: u8:256: does not fit"),
        ([KERNEL, "random:f31:4"], "the type must be"),
        ([KERNEL, "--reference=1,2"], "one count"),
        ([KERNEL, "--tolerance=nan"], "tolerance"),
    ],
)
def test_bad_input(words, cause):
    result = sweep(*words)
    assert result.exit_code == 2
    assert cause in result.stderr
