/* The other kinds of finding. */
#include "chip.h"

KERNEL(no_barrier)
{
    enum { BEFORE_READ = 1, BEFORE_REWRITE = 2 };
    for (uint32_t round = 1; round <= 2; round++) {
        if (hart == 5) {
            *DATA(0) = round;
            evict(L3, DATA(0));
        }
        if (bug != BEFORE_READ)
            chip_barrier();
        if (hart == FAR) {
            evict(L3, DATA(0));
            expect(*DATA(0), round);
        }
        if (bug != BEFORE_REWRITE)
            chip_barrier();
    }
}

KERNEL(counter)
{
    enum { ALL_LOCAL = 1, ONE_LOCAL = 2 };
    if (bug == ALL_LOCAL || (bug == ONE_LOCAL && hart == 0))
        atomic(ADD_L, DATA(0), 1);
    else
        atomic(ADD_G, DATA(0), 1);
    fence();
    chip_barrier();
    expect(atomic(OR_G, DATA(0), 0), 64 * SHIRES);
}

KERNEL(counter_for_each_shire)
{
    word *count = DATA(hart / 64);
    atomic(ADD_L, count, 1);
    shire_barrier();
    if (hart % 64 == 0)
        evict(bug ? L2 : L3, count);
    chip_barrier();
    expect(*DATA(1 - hart / 64), 64);
}

KERNEL(narrow_tensor_store)
{
    enum { NO_DRAIN = 1, NO_WAIT = 2 };
    if (hart == 0) {
        set_f0(7);
        store_f0(DATA(0), 16);
        if (bug != NO_WAIT)
            wait(STORE);
        if (bug != NO_DRAIN) {
            *esr(OWN, 0x300100) = 0xA01;
            while ((*esr(OWN, 0x300100) >> 24 & 0xFF) != 4)
                ;
        }
    }
    chip_barrier();
    if (hart == FAR)
        expect(*DATA(0), 7);
}

KERNEL(global_stores)
{
    volatile uint8_t *bytes = (volatile uint8_t *)DATA(0);
    store_byte_globally(bytes + hart, hart + 1);
    if (!bug)
        fence();
    chip_barrier();
    expect(bytes[hart ^ FAR], (hart ^ FAR) + 1);
}

KERNEL(reader_waits)
{
    enum { WRITER_KEEPS_TOO = 2 };
    expect(*DATA(0), 0);
    chip_barrier();
    if (hart == 0) {
        *DATA(0) = 7;
        if (bug != WRITER_KEEPS_TOO)
            evict(L2, DATA(0));
    }
    shire_barrier();
    if (hart == 1) {
        start_evict(L2, DATA(0), 1);
        if (!bug)
            wait(CACHE_OPS);
        expect(*DATA(0), 7);
    }
}

/* Nothing is cached, so the reader's evict has nothing to do. */
KERNEL(evicts_for_nothing)
{
    if (hart == 0) {
        *DATA(0) = 7;
        evict(L3, DATA(0));
    }
    chip_barrier();
    start_evict(L3, DATA(0), 1);
    expect(*DATA(0), 7);
}

KERNEL(takes_turns_on_a_line)
{
    if (hart == FAR)
        expect(DATA(0)[2], 0);
    chip_barrier();
    if (hart == 0) {
        DATA(0)[0] = 7;
        evict(L3, DATA(0));
    }
    chip_barrier();
    if (hart == FAR) {
        if (!bug)
            evict(L3, DATA(0));
        DATA(0)[1] = 8;
        evict(L3, DATA(0));
    }
    chip_barrier();
    if (hart == 1)
        expect(DATA(0)[0] + DATA(0)[1], 15);
}

KERNEL(atomic_beside_a_store)
{
    if (hart)
        return;
    DATA(0)[0] = 7;
    if (!bug)
        evict(L3, DATA(0));
    atomic(ADD_G, &DATA(0)[1], 1);
    evict(L3, DATA(0));
    expect(DATA(0)[1], 1);
}

KERNEL(two_bugs)
{
    if (hart < 2)
        *DATA(0) = 7 + hart;
    chip_barrier();
    if (hart == FAR)
        expect(*DATA(0), 7);
    chip_barrier();
}

KERNEL(joins_twice)
{
    if (hart == 0 && bug)
        join(3, 3);
    if (hart < (bug ? 2 : 3))
        join(3, 3);
    expect(0, 0);
}

KERNEL(past_the_end)
{
    enum { WRITE = 1, READ = 2, FAR_OFF = 3 };
    if (hart)
        return;
    args->blank[bug == WRITE ? 25 : bug == FAR_OFF ? 1 << 20 : 24] = 7;
    expect(args->blank[bug == READ ? 32 : 24], 7);
}

KERNEL(accumulates)
{
    if (hart)
        return;
    if (!bug)
        *args->blank = 0;
    *args->blank += 7;
    expect(*args->blank, 7);
}

KERNEL(deep_stack)
{
    unsigned count = bug && hart == 3 ? 1500 : 100, sum = 0;
    word local[count];
    for (unsigned n = 0; n < count; n++)
        local[n] = 1;
    for (unsigned n = 0; n < count; n++)
        sum += local[n];
    expect(sum, count);
}
