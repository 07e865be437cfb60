"""C++ kernels that use entryPoint.h."""

import numpy as np
import pytest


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
    launch(build_entries(text, f"first, {second}"), marks, shires=0b1010)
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
