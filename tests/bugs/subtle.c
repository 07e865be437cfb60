/* Bugs that seldom change the answer, and correct code that looks like them. */
#include "chip.h"

static void publish(word *at, uint32_t value)
{
    *at = value;
    evict(L3, at);
}

static void delay(int rounds)
{
    for (volatile int n = 0; n < rounds; n++)
        ;
}

KERNEL(global_data)
{
    store(DATA(hart), hart + 1);
    fence();
    if (!bug)
        chip_barrier();
    expect(load(DATA(hart ^ FAR)), (hart ^ FAR) + 1);
}

KERNEL(local_data)
{
    atomic(SWAP_L, DATA(hart), hart + 1);
    fence();
    if (!bug)
        shire_barrier();
    expect(atomic(OR_L, DATA(hart ^ 2), 0), (hart ^ 2) + 1);
}

KERNEL(load_then_store)
{
    if (bug)
        store(DATA(0), load(DATA(0)) + 1);
    else
        atomic(ADD_G, DATA(0), 1);
    fence();
    chip_barrier();
    expect(load(DATA(0)), 64 * SHIRES);
}

KERNEL(reset_beside_additions)
{
    if (hart == 0)
        store(DATA(0), 0);
    fence();
    if (!bug)
        chip_barrier();
    atomic(ADD_G, DATA(0), 1);
    fence();
    chip_barrier();
    expect(load(DATA(0)), 64 * SHIRES);
}

/* The waiting loop makes the counter a flag. */
KERNEL(reset_beside_arrivals)
{
    if (hart == 0)
        store(FLAG(0), 0);
    fence();
    if (!bug)
        chip_barrier();
    delay(hart ? 2000 : 0);
    atomic(ADD_G, FLAG(0), 1);
    for (int tries = 0; hart == 0 && tries < 100000 && load(FLAG(0)) < 64 * SHIRES; tries++)
        ;
    expect(0, 0);
}

KERNEL(two_flags_in_a_line)
{
    if (hart == 0 || hart == 2) {
        publish(DATA(hart), 7);
        store(FLAG(0) + hart, 1);
    } else if (hart == FAR) {
        delay(20000);
        while (!load(FLAG(0) + (bug ? 0 : 2)))
            ;
        expect(*DATA(2), 7);
    }
}

KERNEL(statistics_order_nothing)
{
    if (hart == 0)
        publish(DATA(0), 7);
    delay(hart == FAR ? 20000 : 0);
    atomic(ADD_G, FLAG(0), 1);
    if (!bug)
        chip_barrier();
    if (hart == FAR)
        expect(*DATA(0), 7);
}

/* Whoever draws the last ticket knows that all are done. */
KERNEL(last_arrival)
{
    delay(hart == 5 ? 20000 : 0);
    publish(DATA(hart), 1);
    if (atomic(ADD_G, FLAG(0), 1) == 64 * SHIRES - 1 - bug) {
        uint32_t sum = 0;
        for (int n = 0; n < 64 * SHIRES; n++)
            sum += *DATA(n);
        expect(sum, 64 * SHIRES);
    }
}

KERNEL(flag_read_once)
{
    if (hart == 0) {
        publish(DATA(0), 7);
        store(FLAG(0), 1);
    } else if (hart == FAR) {
        delay(20000);
        expect(load(FLAG(0)) ? *DATA(0) : 7, 7);
    }
}

KERNEL(works_while_it_waits)
{
    if (hart == 0) {
        publish(DATA(0), 7);
        store(FLAG(0), 1);
    } else if (hart == FAR) {
        for (uint32_t n = 0; !load(FLAG(0)); n++)
            *DATA(1 + n % 16) += n;
        expect(*DATA(0), 7);
    }
}

/* Only the first of nine readers is left out of the barrier. */
KERNEL(many_readers)
{
    if (hart < 18 && hart % 2 == 0) {
        delay(hart ? 2000 : 0);
        expect(load(DATA(0)), 0);
        if (hart || !bug)
            give_credit(FAR, 1);
    } else if (hart == FAR) {
        for (unsigned n = bug; n < 9; n++)
            take_credit(1);
        store(DATA(0), 7);
    }
}

KERNEL(same_value)
{
    *DATA(0) = bug == 1 ? hart : 7;
    if (bug == 2 && hart == 5)
        DATA(0)[1] = 7;
    expect(*DATA(0), bug == 1 ? hart : 7);
}

KERNEL(same_values_in_turn)
{
    for (unsigned n = 0; n < 32; n++)
        DATA(0)[n] = n + 1;
    expect(DATA(0)[hart % 32], hart % 32 + 1);
}

/* A late store of the first value can undo the second. */
KERNEL(same_value_then_another)
{
    store(DATA(0), 7);
    fence();
    if (!bug)
        chip_barrier();
    if (hart == 0)
        store(DATA(0), 8);
    fence();
    chip_barrier();
    expect(load(DATA(0)), 8);
}

/* The writer's own reads push the line out of its L1. */
KERNEL(displaced_writer)
{
    if (hart == 0) {
        *DATA(0) = 7;
        for (int n = 1; n <= 32; n++)
            (void)*DATA(n);
        if (!bug)
            evict(L2, DATA(0));
    }
    shire_barrier();
    if (hart == 2)
        expect(*DATA(0), 7);
}

KERNEL(displaced_reader)
{
    for (int n = 0; hart == 2 && n <= 32; n++)
        (void)*DATA(n);
    shire_barrier();
    if (hart == 0)
        publish(DATA(0), 7);
    shire_barrier();
    if (hart == 2) {
        if (!bug)
            evict(L2, DATA(0));
        expect(*DATA(0), 7);
    }
}

KERNEL(blank_stack)
{
    word counts[64];
    for (unsigned n = 0; n < (bug ? 63 : 64); n++)
        counts[n] = 0;
    for (unsigned n = 0; n < 64; n++)
        counts[n] += 1;
    expect(counts[63], 1);
}

KERNEL(blank_counter)
{
    if (hart == 0 && !bug)
        store(args->blank, 0);
    fence();
    chip_barrier();
    atomic(ADD_G, args->blank, 1);
    expect(0, 0);
}
