"""The Device: the launch contract, repeatable runs, memory, kernels, and bad arguments."""

import ctypes
import gc
import struct
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest

import etdist
from etdist.toolchain import compile_kernel

GB, MB = 1 << 30, 1 << 20
LINK_ADDRESS = 0x80_0580_1000

# Each hart records the state that it starts in, and then spoils it for the next launch.
ENTRY_STATE = r"""
    .option norelax
    .section .text.init, "ax"
    .globl _start
_start:
    .irp n, 3,4,5,6,7,8,9,12,13,14,15,16,17,18,19,20,21,22,23,24,25,26,27,28,29,30,31
    or ra, ra, x\n
    .endr
    .irp n, 1,2,3,4,5,6,7,8,9,10,11,12,13,14,15,16,17,18,19,20,21,22,23,24,25,26,27,28,29,30,31
    for.pi f0, f0, f\n
    .endr
    .irp lane, 0,1,2,3,4,5,6,7
    fmvz.x.ps t0, f0, \lane; or ra, ra, t0
    .endr
    .irp csr, fcsr, fccnb, tensor_error, tensor_mask
    csrr t0, \csr; or ra, ra, t0
    .endr
    csrr t1, hartid; ld t2, 0(a0); slli t0, t1, 6; add t2, t2, t0
    sd t1, 0(t2); sd sp, 8(t2); sd ra, 16(t2); mova.x.m t0; sd t0, 24(t2)
    ld t0, 0(a1); sd t0, 32(t2); ld t0, 8(a1); sd t0, 40(t2); lwu t0, 16(a1); sd t0, 48(t2)
    li t0, 255 << 5; csrrw zero, flb, t0; li t0, 0x13FF40100; ld t0, 0(t0); sltiu t0, t0, 65
    sd t0, 56(t2)
    andi t0, t1, 1; slli t0, t0, 4; li t3, 0x13FF400C0; add t3, t3, t0
    andi t1, t1, 63; srli t1, t1, 1; li t0, 1; sll t0, t0, t1; sd t0, 0(t3)
    li s5, -1; fbci.pi f9, 3; mova.m.x s5; csrwi fcsr, 31; csrwi tensor_mask, 7
    csrwi tensor_error, 2
    li a0, 8; li a1, 0; li a2, 0; ecall
"""

# Its result depends on the order of harts, of shires, and of the last write-backs.
RACY = """#include <platform.h>
typedef struct { volatile uint32_t *words; } arguments;
int64_t entry_point(const arguments *args, const kernel_environment_t *env)
{
    uint32_t id = get_hart_id(), mix = id;
    for (int round = 0; round < 6; round++) {
        uint32_t ticket = atomic_add_global_32(args->words, 1);
        for (uint32_t n = 0; n < 40 + ticket % 50; n++)
            mix = mix * 31 + args->words[16 + (mix + n) % 1008];
        args->words[16 + (id + round * 100) % 1008] = mix;
        if (ticket % 3 == 0) {
            FENCE
            evict_past_l2(&args->words[16 + (id + round * 100) % 1008], 1, 0);
        }
        if (round == 3)
            et_barrier_shires(env->shire_mask);
    }
    return 0;
}
"""

COUNTER = """#include <platform.h>
static uint64_t count = START;
uint64_t *volatile pointer = &count;
int64_t entry_point(uint64_t *const *args)
{
    if (get_hart_id() == 0)
        **args = ++*pointer;
    return 0;
}
"""

TOUCH = """#include <platform.h>
typedef struct { char *start; uint64_t stride; } arguments;
int64_t entry_point(const arguments *args)
{
    args->start[get_hart_id() * args->stride] += get_hart_id() % 100 + 1;
    return 0;
}
"""


@pytest.fixture(scope="module")
def build(tmp_path_factory):
    def elf(text, *flags, suffix=".c"):
        source = tmp_path_factory.mktemp("kernels") / f"kernel{suffix}"
        source.write_text(text)
        return compile_kernel([source], flags)

    return elf


@pytest.fixture(scope="module")
def racy(build):
    return build(RACY)


@pytest.fixture(scope="module")
def touch(build):
    return build(TOUCH)


def pack(*words):
    return struct.pack(f"<{len(words)}Q", *words)


def resident_bytes():
    gc.collect()
    return int(Path("/proc/self/statm").read_text().split()[1]) * 4096


def race(device, kernel, **options):
    """What a launch on zeros gives: its memory, its instruction count and its schedule."""
    words = device.alloc(4096)
    run = device.launch(kernel, pack(words.address), **options)
    memory = device.download(words).tobytes()
    words.free()
    return (memory, run.instructions, run.schedule.log), run.schedule


def test_every_hart_of_any_mask_starts_as_the_firmware_leaves_it(chip, build):
    kernel = chip.load(build(ENTRY_STATE, suffix=".S"))
    for mask in [None, 1, 1 << 31, 0x8000_0001, 0x0F0A_5030, 0xFFFF_FFFE]:
        out = chip.alloc(2048 * 64)
        chip.launch(kernel, pack(out.address), mask, seed=None if mask else 1)
        mask = mask or 0xFFFF_FFFF
        expected = [
            [hart, 0x80_0580_0000 - 4160 * hart - 32, 0, 0xFF, 1 << 16, mask, 600, 1]
            if mask >> hart // 64 & 1
            else [0] * 8
            for hart in range(2048)
        ]
        assert chip.download(out, np.uint64).reshape(-1, 8).tolist() == expected


@pytest.mark.parametrize("mask", [0b0100, 0b1010, 0x8421_0002])
def test_atomics_and_barriers_work_across_a_mask_with_holes(chip, racy, mask):
    (memory, _, _), _ = race(chip, chip.load(racy), shires=mask)
    assert struct.unpack_from("<I", memory) == (6 * 64 * mask.bit_count(),)


def test_a_seed_gives_one_run_whatever_the_threads_and_optimisation(racy):
    results = set()
    for threads, optimise in [(1, "never"), (2, "hot"), (5, "always"), (3, "never")]:
        with etdist.Device("small", threads=threads, optimise=optimise) as device:
            kernel = device.load(racy)
            results.add(tuple(race(device, kernel, seed=seed)[0] for seed in (0, 1, 2, 3, 0)))
    (runs,) = results
    assert runs[0] == runs[-1]
    assert len({memory for memory, _, _ in runs}) == 4


@pytest.mark.parametrize("seed", [None, 5])
def test_a_schedule_repeats_its_run_on_any_device(racy, seed):
    with etdist.Device("small", threads=4) as first, etdist.Device("small", threads=1) as second:
        kernel, twin = first.load(racy), second.load(racy)
        for _ in range(8):
            result, schedule = race(first, kernel, seed=seed)
            assert race(first, kernel, replay=schedule)[0] == result
            assert race(second, twin, replay=schedule)[0] == result


def test_a_schedule_replays_over_an_old_output(device, touch):
    kernel, out = device.load(touch), device.alloc(256 * 64)
    run = device.launch(kernel, pack(out.address, 64))
    device.launch(kernel, pack(out.address, 64), replay=run.schedule)
    assert (device.download(out)[::64] == 2 * (np.arange(256) % 100 + 1)).all()


def test_a_schedule_of_another_kernel_changes_nothing(device, racy, touch):
    _, schedule = race(device, device.load(racy))
    out = device.alloc(256 * 64)
    with pytest.raises(etdist.Error, match="diverge"):
        device.launch(device.load(touch), pack(out.address, 64), replay=schedule)
    assert not device.download(out).any()


@pytest.mark.parametrize("can_move", [True, False])
def test_kernels_with_one_link_address_keep_their_own_variables(build, can_move):
    elves = [build(COUNTER, f"-DSTART={start}") for start in (100, 200)]
    if not can_move:
        elves = [without_relocations(elf) for elf in elves]
    with etdist.Device("tiny") as device:
        kernels, out = [device.load(elf) for elf in [*elves, elves[0]]], device.alloc(8)
        assert kernels[0].address == LINK_ADDRESS
        assert len({kernel.address for kernel in kernels}) == (3 if can_move else 1)
        counts = []
        for index in [0, 1, 0, 2, 1, 0]:
            device.launch(kernels[index], pack(out.address))
            counts += device.download(out, np.uint64).tolist()
        assert counts == [101, 201, 102, 101, 202, 103]
        kernels[0].free()
        device.launch(kernels[2], pack(out.address))
        assert device.download(out, np.uint64) == 102


def without_relocations(elf):
    """With every RELA section turned into a null one."""
    image, (table,), (count,) = bytearray(elf), *map(struct.unpack_from, "QH", [elf] * 2, [40, 60])
    for kind in range(table + 4, table + 64 * count, 64):
        if image[kind] == 4:
            image[kind] = 0
    return bytes(image)


def test_dram_costs_only_what_is_touched(touch):
    with etdist.Device("small") as device:
        kernel, first = device.load(touch), device.alloc(256 * 64)
        device.launch(kernel, pack(first.address, 64))
        before, huge, last = resident_bytes(), device.alloc(31 * GB), device.alloc(MB)
        device.launch(kernel, pack(last.address - 255 * 120 * MB, 120 * MB))
        assert last.address > huge.address + 31 * GB - 1
        assert device.download(last)[0] == 56
        assert resident_bytes() - before < 64 * MB


def test_launches_leave_nothing_behind(touch):
    with etdist.Device("tiny") as device:
        kernel = device.load(touch)

        def work(launches):
            for seed in range(launches):
                out = device.upload(np.ones(128 * 1024, np.uint8))
                device.launch(kernel, pack(out.address, 1024), seed=seed if seed % 2 else None)
                out.free()
            return resident_bytes()

        settled = work(200)
        assert work(1500) - settled < 3 * MB


def test_devices_leave_nothing_behind(touch):
    def work(devices):
        for _ in range(devices):
            with etdist.Device("tiny") as device:
                out = device.upload(np.ones(MB, np.uint8))
                device.launch(device.load(touch), pack(out.address, 4096))
        return resident_bytes()

    settled = work(5)
    assert work(40) - settled < 16 * MB


def test_freed_memory_comes_back_as_zeros(device):
    first = device.upload(np.full(100_000, 7, np.uint8))
    first.free()
    second = device.alloc(100_000)
    assert second.address == first.address
    assert not device.download(second).any()


def test_any_layout_of_an_array_uploads_in_c_order(device):
    matrix = np.arange(12, dtype=np.int32).reshape(3, 4)
    for array in (matrix.T, matrix[::-1, ::2], matrix.astype(">i4")):
        assert device.download(device.upload(array), np.int32).tolist() == array.ravel().tolist()


def test_args_may_be_a_structure(device, touch):
    class Arguments(ctypes.Structure):
        _fields_ = (("start", ctypes.c_uint64), ("stride", ctypes.c_uint64))

    out = device.alloc(256 * 64)
    device.launch(device.load(touch), Arguments(out.address, 64))
    assert device.download(out)[::64].all()


def test_threads_may_share_a_device(device, touch):
    kernel = device.load(touch)

    def work(launches):
        out = device.alloc(256 * 64)
        for _ in range(launches):
            device.launch(kernel, pack(out.address, 64))
        count = device.download(out)[0]
        out.free()
        return count

    with ThreadPoolExecutor(3) as threads:
        assert list(threads.map(work, range(1, 9))) == list(range(1, 9))


@pytest.mark.parametrize(
    ("name", "values"),
    [
        ("shires", [0, -1, 16, 1 << 64, 1.0, "3", [0, 1]]),
        ("seed", [-1, 1 << 64, 1.5, "7"]),
        ("args", [b"x" * 671_745, "text", 7, None, {1, 2}, np.array([object()])]),
        ("max_instructions", [0, -1, 1.5, "9"]),
        ("timeout", [0, -1, float("nan"), "1"]),
        ("replay", [7, b"", "run.etrun"]),
        ("progress", [7, True]),
    ],
)
def test_a_bad_launch_option_is_named(device, touch, name, values):
    kernel, out = device.load(touch), device.alloc(256 * 64)
    for value in values:
        with pytest.raises(etdist.InputError, match=name):
            device.launch(kernel, **{"args": pack(out.address, 64), name: value})
    assert not device.download(out).any()


@pytest.mark.parametrize(
    ("misuse", "message"),
    [
        (lambda d: d.alloc(-1), "-1"),
        (lambda d: d.alloc(1.5), "1.5"),
        (lambda d: d.alloc("8"), "8"),
        (lambda d: d.alloc(33 * GB), "memory"),
        (lambda d: d.upload([1, 2]), "list"),
        (lambda d: d.download(7), "buffer"),
        (lambda d: d.download(d.alloc(6), np.float32), "6 bytes"),
        (lambda d: d.download(d.alloc(8), "nonsense"), "nonsense"),
        (lambda d: d.download(d.alloc(8), object), "object"),
        (lambda d: d.launch("kernel.elf"), "kernel"),
        (lambda d: d.launch(d.alloc(8)), "kernel"),
        (lambda d: d.load("missing.elf"), "missing.elf"),
        (lambda d: d.load("missing.c"), "missing.c"),
        (lambda d: d.load(b"not an ELF"), "ELF"),
        (lambda d: d.load(None), "kernel"),
        (lambda _: etdist.Device("huge"), "huge"),
        (lambda _: etdist.Device(engine="mpi"), "mpi"),
        (lambda _: etdist.Device(threads=0), "threads"),
        (lambda _: etdist.Device(optimise="yes"), "optimise"),
    ],
)
def test_misuse_is_an_input_error(device, misuse, message):
    with pytest.raises(etdist.InputError, match=message):
        misuse(device)


def test_what_is_freed_foreign_or_closed_is_refused(device, touch):
    with etdist.Device("tiny") as other:
        kernel, buffer, args = other.load(touch), other.alloc(8), pack(0, 0)
        for use in (lambda: device.launch(kernel, args), lambda: device.download(buffer)):
            with pytest.raises(etdist.InputError, match="another Device"):
                use()
        kernel.free()
        buffer.free()
        for use in (
            lambda: other.launch(kernel, args),
            lambda: other.download(buffer),
            buffer.free,
        ):
            with pytest.raises(etdist.InputError, match="freed"):
                use()
    other.close()
    with pytest.raises(etdist.InputError, match="closed"):
        other.alloc(8)


def test_a_device_may_live_until_python_exits():
    script = "import etdist, os; os.kept = etdist.Device('tiny')"
    ended = subprocess.run([sys.executable, "-c", script], capture_output=True, check=True)
    assert ended.stderr == b""


def test_a_copy_that_threads_share_is_whole(device):
    data = np.random.default_rng(0).integers(256, size=(20 << 20) + 77, dtype=np.uint8)
    buffer = device.alloc(data.size + 1001)
    device.write(buffer, data, offset=1000)
    np.testing.assert_array_equal(device.download(buffer), np.pad(data, (1000, 1)))
    buffer.free()
