import functools
import json
import re
import shutil
import struct
import subprocess
from pathlib import Path

import pytest

import etdist

SOURCE = Path(__file__).with_name("calls.c")
SDK = Path(etdist.__file__).with_name("sdk")
GCC = "riscv64-unknown-elf-gcc"
GCC_FLAGS = (
    "-march=rv64imfc -mabi=lp64f -mcmodel=medany -ffreestanding -nostdlib -w "
    "-Wl,--defsym=BASE_ADDRESS=0x8005801000,--emit-relocs,--no-warn-rwx-segments"
)
TWO_RACES, TWO_CALLERS, FAULT, OVERRUNS, HANG, DISPLACED, WILD_CALL, LATE_LOAD = range(8)
BUILDS = ["clang -O2", "clang -O0", "gcc -O2 -g", "gcc -O0 -g"]


def line(mark):
    lines = SOURCE.read_text().splitlines()
    return f"calls.c:{next(n for n, text in enumerate(lines, 1) if f'/* {mark} */' in text)}"


def under(mark):
    """The stack of the store in `leaf`, when entry_point calls it at this mark."""
    return ["helpers.h:7", line("leaf"), line("aligned"), line("large"), line(mark)]


def locations(stack):
    return [frame.location for frame in stack.own]


@pytest.fixture(scope="module")
def launch(tmp_path_factory):
    @functools.cache
    def load(build):
        compiler, *flags = build.split()
        if compiler == "clang":
            return device.load(SOURCE, [*flags, "-w"])
        if not shutil.which(GCC):
            pytest.skip(f"needs {GCC}")
        elf = tmp_path_factory.mktemp("gcc") / "calls.elf"
        files = [f"-I{SDK}/include", f"-T{SDK}/kernel.ld", SDK / "start.S", SOURCE]
        subprocess.run([GCC, *GCC_FLAGS.split(), *flags, *files, "-o", elf], check=True)
        return device.load(elf)

    def launch(mistake, build="clang -O2", **options):
        for buffer in buffers[:2]:
            device.write(buffer, bytes(64))
        args = struct.pack("<5Q", *(each.address for each in buffers), mistake, 8)
        return device.launch(load(build), args, shires=1, **options)

    with etdist.Device("tiny") as device:
        sizes = {"p": 64, "q": 64, "large": 2 << 20}
        buffers = [device.upload(bytes(size), name=name) for name, size in sizes.items()]
        yield launch


def test_races_through_one_inlined_helper_are_told_apart(launch):
    races = launch(TWO_RACES, check=True).races
    assert sorted([locations(site.stack) for site in race.sites] for race in races) == [
        [["helpers.h:7", line(f"write {name}")], ["helpers.h:8", line(f"read {name}")]]
        for name in "pq"
    ]
    report = " ".join(str(next(race for race in races if "'q'" in race.subject)).split())
    assert f"#0 helpers.h:7 in put #1 {line('write q')} in entry_point" in report
    [innermost, _] = json.loads(json.dumps(races[0].as_dict()))["sites"][0]["stack"]
    path = str(SOURCE.with_name("helpers.h"))
    assert innermost == {"location": "helpers.h:7", "function": "put", "file": path, "line": 7}


@pytest.mark.parametrize(
    ("mistake", "build"), [*((TWO_CALLERS, build) for build in BUILDS), (DISPLACED, "clang -O2")]
)
def test_races_are_told_apart_by_calls_that_were_not_inlined(launch, mistake, build):
    sites = [site for race in launch(mistake, build, check=True).races for site in race.sites]
    stacks = [locations(site.stack) for site in sites if site.action == "write" and not site.hart]
    assert sorted(stacks) == [under("first"), under("second")]


def test_callers_need_no_debug_information(launch):
    sites = [
        site for race in launch(TWO_CALLERS, "gcc -O2", check=True).races for site in race.sites
    ]
    stacks = [[frame.function for frame in site.stack] for site in sites if not site.hart]
    assert stacks == [["leaf", "aligned", "large", "entry_point"]] * 2


@pytest.mark.parametrize("build", BUILDS)
def test_each_caller_of_a_lapse_gets_a_warning(launch, build):
    with pytest.warns(etdist.KernelWarning) as caught:
        launch(OVERRUNS, build)
    stacks = [locations(each.message.stack) for each in caught]
    assert sorted(stacks) == [under("past p"), under("past q")]
    assert f"#3 {line('large')} in large" in str(caught[0].message)


@pytest.mark.parametrize("seed", [None, 0, 1, 2])
def test_an_operation_that_lands_late_keeps_the_callers_that_issued_it(launch, seed):
    with pytest.warns(etdist.KernelWarning) as caught:
        launch(LATE_LOAD, seed=seed)
    assert sorted(locations(each.message.stack) for each in caught) == [
        [line("load"), *under(mark)[2:]] for mark in ("past p", "past q")
    ]


@pytest.mark.parametrize("build", BUILDS)
def test_a_fault_has_its_callers(launch, build):
    with pytest.raises(etdist.KernelFault) as caught:
        launch(FAULT, build)
    assert locations(caught.value.stack) == under("only")
    assert f"#4 {line('only')} in entry_point" in str(caught.value)


def test_a_call_through_a_wild_pointer_names_the_call(launch):
    with pytest.raises(etdist.KernelFault, match="#0 0x8\n") as caught:
        launch(WILD_CALL)
    assert locations(caught.value.stack) == [line("wild"), *under("only")[2:]]


@pytest.mark.parametrize("build", BUILDS)
def test_a_hang_has_its_callers(launch, build):
    with pytest.raises(etdist.Deadlock) as caught:
        launch(HANG, build)
    callers = re.findall(r"#\d+ (\S+) in", str(caught.value))
    assert callers[-3:] == under("only")[-3:]


BRANCHES = """#include <platform.h>
static inline void put(uint32_t *word, uint32_t value) { *word = value; }
int64_t entry_point(uint32_t **args)
{
    if (get_hart_id() < 2)
        put(args[0], get_hart_id());
    else if (get_hart_id() < 4)
        put(args[1], 2 * get_hart_id());
    return 0;
}
"""


def test_two_branches_that_end_alike_keep_their_own_lines(device, tmp_path):
    (tmp_path / "k.c").write_text(BRANCHES)
    buffers = [device.alloc(64) for _ in range(2)]
    races = device.launch(device.load(tmp_path / "k.c"), buffers, shires=1, check=True).races
    assert sorted(race.sites[0].stack[-1].line for race in races) == [6, 8]
