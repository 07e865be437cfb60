"""The C headers, on the simulator's non-coherent caches."""

import re

import numpy as np
import pytest

from etdist.toolchain.locations import SDK

HEADERS = sorted(path.relative_to(SDK / "include") for path in (SDK / "include").rglob("*.h"))
CXX_ONLY = {"CommonCode.h", "entryPoint.h", "profiling.h", "sync.h", "etdist/libcxx_config.h"}


def is_c(header):
    """Whether it is a C header for the ET-SoC-1."""
    return str(header) not in CXX_ONLY and not re.search("etdist/flow|erbium", str(header))


def kernel(body, declarations=""):
    return f"""#include <platform.h>
    #include <etsoc/isa/sync.h>
    {declarations}
    int64_t entry_point(void **buffers, kernel_environment_t *environment)
    {{
        uint64_t shires = environment->shire_mask;
        int id = get_relative_thread_id(shires), harts = get_num_threads(shires);
        {body}
        return 0;
    }}"""


@pytest.mark.parametrize("name", ["all.c", "all.cpp"])
def test_the_c_headers_compile_together_in_both_languages(build, name):
    includes = [f"#include <{header}>\n" for header in HEADERS if is_c(header)]
    assert build("".join(includes), "-c", "-Wall", "-Werror", name=name).startswith(b"\x7fELF")


def test_harts_know_where_they_are(build, launch):
    body = """int *row = (int *)buffers[0] + 16 * id;
    row[0] = get_hart_id(), row[1] = get_shire_id(), row[2] = get_minion_id();
    row[3] = get_thread_id(), row[4] = get_neighborhood_id(), row[5] = harts;"""
    rows = np.zeros((128, 16), np.int32)
    launch(build(kernel(body)), rows, shires=0b1010)
    harts = [*range(64, 128), *range(192, 256)]
    assert rows[:, :6].tolist() == [[h, h // 64, h // 2, h % 2, h // 16 % 4, 128] for h in harts]


@pytest.mark.parametrize(
    ("evict", "barrier", "distance"),
    [
        ("evict_to_l2", "et_barrier(ET_BARRIER_MINION)", 1),
        ("evict_to_l2", "et_sem_post(ET_BARRIER_MINION), et_sem_wait(ET_BARRIER_MINION)", 1),
        ("evict_to_l2", "et_barrier(ET_BARRIER_SHIRE)", 37),
        ("evict_past_l2", "et_barrier_shires(shires)", 101),
        ("evict_past_l2", "et_barrier_global(2)", 101),
    ],
)
def test_evicting_and_meeting_exchanges_data(build, launch, evict, barrier, distance):
    body = f"""int *own = (int *)buffers[0] + 16 * id;
    int *other = (int *)buffers[0] + 16 * (id ^ {distance});
    for (int round = 0; round < 3; round++) {{
        *own += 1000;
        FENCE {evict}(own, 1, 64); WAIT_CACHEOPS
        {barrier};
        ((int *)buffers[1])[16 * id] += *other;
        FENCE {evict}(other, 1, 64); WAIT_CACHEOPS
        {barrier};
    }}"""
    values, sums = np.zeros((2, 128, 16), np.int32)
    values[:, 0] = np.arange(128)
    launch(build(kernel(body)), values, sums, shires=0b101, seed=1)
    np.testing.assert_array_equal(sums[:, 0], 3 * (np.arange(128) ^ distance) + 6000)


@pytest.mark.parametrize(("scope", "shires"), [("local", 0b1), ("global", 0b11)])
def test_atomics_and_locks(build, launch, scope, shires):
    body = f"""uint64_t *cells = buffers[0];
    atomic_add_{scope}_64(cells, id);
    atomic_or_{scope}_64(cells + 1, 1ULL << id % 64);
    if (atomic_compare_and_exchange_{scope}_64(cells + 2, 0, 7) == 0)
        atomic_add_{scope}_64(cells + 3, 1);
    acquire_{scope}_spinlock(&lock);
    uint16_t *count = (uint16_t *)(cells + 4) + 1;
    atomic_store_{scope}_16(count, atomic_load_{scope}_16(count) + 1);
    FENCE
    release_{scope}_spinlock(&lock);"""
    cells = np.zeros(8, np.uint64)
    launch(build(kernel(body, "static spinlock_t lock;")), cells, shires=shires, seed=2)
    harts = 64 * shires.bit_count()
    assert cells[:5].tolist() == [sum(range(harts)), (1 << 64) - 1, 7, 1, harts << 16]


def test_tensor_operations_multiply_and_add_across_minions(build, launch):
    body = """if (id != 0 && id != 2)
        return 0;
    setup_cache_scp();
    tensor_load(0, 0, 0, TENSOR_LOAD_PLAIN, 0, (uint64_t)buffers[0] + 512 * id, 0, 15, 64, 0);
    tensor_load(0, 0, 16, TENSOR_LOAD_TRANSPOSE32, 0, (uint64_t)buffers[1], 0, 15, 64, 1);
    tensor_wait(TENSOR_LOAD_WAIT_0), tensor_wait(TENSOR_LOAD_WAIT_1);
    tensor_fma(0, 3, 15, 15, 0, 0, 0, 0, 0, 16, 0, TENSOR_FMA_OP_FP32, true);
    tensor_wait(TENSOR_FMA_WAIT);
    if (id)
        tensor_reduce_send(0, 32, 0);
    else
        tensor_reduce_recv(0, TENSOR_REDUCE_OP_FADD, 32, 1);
    tensor_wait(TENSOR_REDUCE_WAIT);
    if (!id)
        tensor_store(0, 0, 3, 15, (uint64_t)buffers[2], 0, 64);
    tensor_wait(TENSOR_STORE_WAIT);
    et_assert(get_tensor_error() == 0);"""
    matrices = np.random.default_rng(1).integers(-9, 9, (4, 16, 16)).astype(np.float32)
    a, b, c = matrices[:2], matrices[2], matrices[3]
    launch(build(kernel(body)), a, b, c)
    np.testing.assert_array_equal(c, a.sum(axis=0) @ b.T)


def test_a_counter_is_read_four_times_within_16_bytes(build):
    elf = build(kernel("*(uint64_t *)buffers[0] = et_get_timestamp();"))
    halves = np.frombuffer(elf, np.uint16, len(elf) // 2)
    is_read = (halves[:-1] & 0xF07F == 0x2073) & (halves[1:] == 0xC030)
    first, *others = 2 * np.flatnonzero(is_read)
    assert (first % 16, others) == (0, [first + 4, first + 8, first + 12])


@pytest.mark.filterwarnings("ignore:.*tensor_error")
def test_a_tensor_store_cuts_a_negative_stride_as_the_vendors_does(call):
    body = """#include <platform.h>
    void body(char *rows, uint64_t *error)
    {
        tensor_store(0, 0, 3, 1, (uint64_t)rows + 64, 0, -64);
        tensor_wait(TENSOR_STORE_WAIT);
        *error = get_tensor_error();
    }"""
    rows, error = np.ones(128, np.uint8), np.zeros(1, np.uint64)
    call(body, rows, error)
    assert (error[0], rows[0]) == (1 << 7, 1)
