"""C++ kernels that use entryPoint.h."""

import numpy as np
import pytest

import etdist


@pytest.fixture
def build_entries(build):
    def build_entries(text, entries):
        source = f"""#include "sync.h"
        struct Arguments {{ uint32_t *in, *out; }};
        {text}
        DECLARE_KERNEL_ENTRY_POINTS({entries});"""
        return build(source, name="kernel.cpp")

    return build_entries


@pytest.mark.parametrize(
    ("second", "tags"), [("nullptr", [10] * 64), ("first", [10] * 128), ("other", [10, 20] * 64)]
)
def test_threads_are_numbered_across_the_launch(build_entries, launch, second, tags):
    text = """int mark(Arguments *a, int tag)
    {
        atomic_add_global_32(a->in + get_relative_thread_id(), tag + get_num_threads());
        return 0;
    }
    int first(Arguments *a) { return mark(a, 10); }
    int other(Arguments *a) { return mark(a, 20); }"""
    marks = np.zeros(128, np.uint32)
    launch(build_entries(text, f"first, {second}"), marks, shires=0b11)
    assert marks[marks > 0].tolist() == [tag + len(tags) for tag in tags]
    assert marks[: len(tags)].all()


def test_globals_and_thread_locals_start_afresh_at_each_launch(build_entries, launch):
    text = """uint32_t data = 5, zeroed;
    struct Built { uint32_t value; Built() : value(atomic_add_global_32(&data, 1)) {} } built;
    thread_local uint32_t own = 7, own_zeroed;
    int entry(Arguments *a)
    {
        SCOPED_USER_PROFILE_EVENT("entry");
        own += get_hart_id(), own_zeroed++;
        uint32_t seen[] = {data, zeroed, built.value, own - get_hart_id(), own_zeroed};
        for (int i = 0; i < 5; i++)
            atomic_add_global_32(a->in + i, seen[i]);
        hart::barrier();
        atomic_add_global_32(&data, 1), atomic_add_global_32(&zeroed, 1);
        return 0;
    }"""
    totals = np.zeros(5, np.uint32)
    launch(build_entries(text, "entry, entry"), totals, shires=0b110, times=3)
    assert totals.tolist() == [3 * 128 * value for value in (6, 0, 5, 7, 1)]


@pytest.mark.parametrize("second", ["entry", "nullptr"])
def test_barriers_of_every_size_hold_their_group(build_entries, launch, second):
    text = """int entry(Arguments *a)
    {
        int id = get_relative_thread_id();
        for (int size = 2, level = 0; size <= get_num_threads(); size *= 2, level++) {
            uint32_t *arrived = a->in + 256 * level + id / size;
            atomic_add_global_32(arrived, 1);
            FENCE
            hart::barrier(id / size * size, size);
            atomic_store_global_32(a->out + 256 * level + id, atomic_load_global_32(arrived));
        }
        return 0;
    }"""
    arrived, seen = np.zeros((2, 8, 256), np.uint32)
    launch(build_entries(text, f"entry, {second}"), arrived, seen, shires=0b1111, seed=3)
    levels = 8 if second == "entry" else 7
    expected = [[2 << level] * (1 << levels) for level in range(levels)]
    assert seen[:levels, : 1 << levels].tolist() == expected


def test_different_entry_points_meet_only_at_the_minion_barrier(build_entries, launch):
    text = """int consumer(Arguments *a)
    {
        hart::barrier<hart::Scope::minion>();
        hart::barrier();
        atomic_add_global_32(a->out, atomic_load_global_32(a->in));
        return 0;
    }
    int producer(Arguments *a)
    {
        atomic_add_global_32(a->in, 1);
        FENCE
        hart::barrier<hart::Scope::shire>();
        hart::barrier<hart::Scope::minion>();
        return 0;
    }"""
    count, total = np.zeros((2, 1), np.uint32)
    launch(build_entries(text, "consumer, producer"), count, total, shires=0b11, seed=4)
    assert total[0] == 64 * 64


@pytest.mark.parametrize(
    ("second", "shires", "numbers"),
    [
        ("entry", 0b0110, [*range(128)]),
        ("entry", 0b1010, [*range(64), *range(128, 192)]),
        ("nullptr", 0b0101, [*range(32), *range(64, 96)]),
        ("nullptr", 0b0110, [*range(-32, 32)]),
        ("nullptr", 0b1000, [*range(-96, -64)]),
    ],
)
def test_thread_numbers_are_gp_sdks_on_any_mask(build_entries, launch, second, shires, numbers):
    text = """int entry(Arguments *a)
    {
        atomic_store_global_32(a->in + get_hart_id(), get_relative_thread_id());
        return 0;
    }"""
    seen = np.full(256, 999, np.int32)
    launch(build_entries(text, f"entry, {second}"), seen, shires=shires)
    assert seen[seen != 999].tolist() == numbers


def test_globals_need_a_thread_0_to_set_them_up(build_entries, launch):
    text = "uint32_t n; int entry(Arguments *) { return atomic_add_global_32(&n, 1), 0; }"
    with pytest.raises(etdist.KernelFault) as fault:
        launch(build_entries(text, "entry, nullptr"), shires=0b10)
    assert "thread 0 sets up the globals" in fault.value.run.prints[0][1]


REFUSED = {
    "global_memcpy(a->out + 1, a->in, 32)": "multiples of 32",
    "global_memcpy(a->out, a->in + 4, 32)": "multiples of 32",
    "global_memcpy(a->out, a->in, 28)": "32 bytes or more",
    "global_memset(a->out + 4, 0, 32)": "a multiple of 32",
    "hart::barrier(0, 6)": "a power of two",
    "hart::barrier(4, 8)": "a multiple of its count",
    "hart::barrier()": "consecutive shires",
    "hart::barrier(0, 128)": "consecutive shires",
    "hart::barrier<hart::Scope::device>(0, 64)": "two shires or more",
    "hart::barrier<hart::Scope::device>(2, 128)": "whole shires",
    "hart::barrier<hart::Scope::shire>(0b101)": "consecutive minions",
    "get_minion_from_thread(-1)": "cannot be negative",
}


def test_what_aborts_or_hangs_with_gp_sdk_fails_and_says_why(build_entries, launch):
    cases = "".join(f"case {n}: {call}; break;\n" for n, call in enumerate(REFUSED))
    text = f"int entry(Arguments *a) {{ switch (*a->in) {{\n{cases}}} return 0; }}"
    elf = build_entries(text, "entry, entry")
    for n, why in enumerate(REFUSED.values()):
        with pytest.raises(etdist.KernelFault, match=rf"kernel\.cpp:{4 + n}\b") as fault:
            launch(elf, np.full(16, n, np.uint32), np.zeros(16, np.uint32), shires=0b101)
        assert why in fault.value.run.prints[0][1]


def test_copies_round_up_to_whole_vectors_and_fills_round_down(build_entries, launch):
    text = """int entry(Arguments *a)
    {
        if (get_relative_thread_id() == 0) {
            mask_set(0, 1);
            global_memcpy(a->out, a->in, 36);
            global_memcpy(a->out + 16, a->in, 0);
            global_memset(a->out + 32, 0x01020304, 44);
            local_memcpy(a->out + 64, a->in, 36);
            local_memcpy(a->out + 96, a->in, 12);
            local_memcpy(a->out + 128, a->in + 1, 36);
        }
        return 0;
    }"""
    words = np.arange(1, 33, dtype=np.uint32)
    rows, expected = np.zeros((2, 5, 32), np.uint32)
    launch(build_entries(text, "entry, nullptr"), words, rows)
    expected[0, :16] = expected[2, :16] = words[:16]
    expected[1, :8], expected[3, :3], expected[4, :9] = 0x01020304, words[:3], words[1:10]
    np.testing.assert_array_equal(rows, expected)


def test_the_minion_barrier_orders_its_harts_and_leaves_their_credits(build_entries, launch):
    text = """int entry(Arguments *a)
    {
        uint32_t *own = a->in + 16 * get_hart_id(), *other = a->in + 16 * (get_hart_id() ^ 1);
        fcc_send(SHIRE_OWN, get_thread_id(), FCC_0, 1u << get_minion_id());
        for (int round = 0; round < 3; round++) {
            *own += 1;
            FENCE evictCacheLine(to_L2, (uint8_t *)own); WAIT_CACHEOPS
            hart::barrier<hart::Scope::minion>();
            a->out[16 * get_hart_id()] += *other * read_fcc(FCC_0);
            FENCE evictCacheLine(to_L2, (uint8_t *)other); WAIT_CACHEOPS
            hart::barrier<hart::Scope::minion>();
        }
        return 0;
    }"""
    counts, sums = np.zeros((2, 64, 16), np.uint32)
    run = launch(build_entries(text, "entry, entry"), counts, sums, seed=5, check=True)
    assert (sums[:, 0].tolist(), run.races) == ([1 + 2 + 3] * 64, [])


def test_the_copy_of_the_globals_lies_within_the_kernel(build_entries, launch):
    text = """uint32_t table[2048] = {7};
    int entry(Arguments *a) { return atomic_add_global_32(a->in, table[*a->out]), 0; }"""
    total, index = np.zeros((2, 1), np.uint32)
    run = launch(build_entries(text, "entry, nullptr"), total, index, times=2, check=True)
    assert (total[0], run.races) == (2 * 32 * 7, [])
