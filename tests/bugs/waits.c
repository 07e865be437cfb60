/* Waiting loops that do not repeat themselves. Nobody sets the flag, unless `bug` is 0. */
#include "chip.h"

#define global(at) atomic(OR_G, at, 0)
#define now() ({ uint64_t cycle; __asm__ volatile("csrr %0, 0xC03" : "=r"(cycle)); cycle; })

__attribute__((noinline)) static void delay(unsigned rounds)
{
    for (volatile unsigned n = 0; n < rounds; n++) {}
}

static uint32_t seed;
__attribute__((noinline)) static uint32_t random_number(uint32_t *state)
{
    *state = *state * 1664525 + 1013904223;
    return *state >> 24;
}

/* Hart 65 takes its time, and then sets the flags. Harts 0, 1 and 64 go on to wait. */
static int waits(const arguments *args, unsigned hart, unsigned bug)
{
    if (hart == 65 && !bug) {
        delay(1000000);
        for (int n = 0; n < 8; n++) atomic(SWAP_G, FLAG(n), 1);
    }
    return hart < 2 || hart == 64;
}

KERNEL(counts)
{
    unsigned rounds = 0;
    if (!waits(args, hart, bug)) return;
    while (!global(FLAG(0))) rounds++;
    DATA(hart)[0] = rounds;
    expect(1, 1);
}

KERNEL(counts_in_memory)
{
    if (!waits(args, hart, bug)) return;
    while (!global(FLAG(0))) DATA(hart)[0]++;
    expect(1, 1);
}

KERNEL(counts_with_an_atomic)
{
    if (!waits(args, hart, bug)) return;
    while (!global(FLAG(0))) atomic(ADD_G, DATA(0), 1);
    expect(1, 1);
}

KERNEL(counts_and_evicts)
{
    volatile unsigned rounds = 0;
    if (!waits(args, hart, bug)) return;
    do evict(L3, FLAG(0)), rounds++;
    while (!FLAG(0)[0]);
    expect(1, 1);
}

KERNEL(counts_over_eight_flags)
{
    if (!waits(args, hart, bug)) return;
    for (unsigned set = 0; set != 8; DATA(hart)[0]++) {
        set = 0;
#pragma GCC unroll 1
        for (int n = 0; n < 8; n++) set += global(FLAG(n));
    }
    expect(1, 1);
}

KERNEL(backs_off_by_the_clock)
{
    if (!waits(args, hart, bug)) return;
    while (!global(FLAG(0)))
        for (uint64_t start = now(); now() - start < 100;) {}
    expect(1, 1);
}

KERNEL(backs_off_at_random)
{
    uint32_t state = hart, most = 1;
    if (!waits(args, hart, bug)) return;
    while (!global(FLAG(0))) {
        delay(random_number(hart ? &state : &seed) % most);
        delay(3);
        if (most < 200) most *= 2;
    }
    expect(1, 1);
}

KERNEL(lock_is_never_released)
{
    for (uint32_t state = hart; hart % 32 == 0;) {
        if (!atomic(SWAP_G, FLAG(0), 1)) {
            if (!bug) delay(200000), atomic(SWAP_G, FLAG(0), 0);
            expect(1, 1);
            return;
        }
        delay(random_number(&state));
    }
}

/* The rest end by themselves, however long they take. */

KERNEL(gives_up)
{
    for (unsigned tries = 0; hart < 2 && !global(FLAG(0)) && tries < 1000000; tries++) {}
    expect(1, 1);
}

KERNEL(times_out)
{
    for (uint64_t start = now(); hart < 2 && !global(FLAG(0)) && now() - start < 5000000;) {}
    expect(1, 1);
}

/* Only the count that hart 0 keeps while it waits can end the wait of hart 64. */
KERNEL(count_is_watched)
{
    if (hart == 0)
        while (!global(FLAG(0))) DATA(0)[0]++, evict(L3, DATA(0));
    if (hart == 64) {
        while (global(DATA(0)) < 3000) {}
        atomic(SWAP_G, FLAG(0), 1);
    }
    expect(1, 1);
}

KERNEL(evicts_now_and_then)
{
    if (hart == 0)
        for (unsigned rounds = 1; !FLAG(0)[0]; rounds++)
            if (rounds % (1 << 25) == 0) evict(L3, FLAG(0));
    if (hart == 64) delay(1000), atomic(SWAP_G, FLAG(0), 1);
    expect(1, 1);
}

KERNEL(ping_pong)
{
    for (unsigned round = 0; hart % 64 == 0 && round < 200; round++) {
        while (global(FLAG(0)) != hart / 64) DATA(hart)[0]++;
        atomic(SWAP_G, FLAG(0), !hart);
    }
    expect(1, 1);
}

KERNEL(lock_is_handed_on)
{
    for (unsigned round = 0; hart % 32 == 0 && round < 30; round++) {
        while (atomic(SWAP_G, FLAG(0), 1)) DATA(hart)[0]++;
        atomic(SWAP_G, FLAG(0), 0);
    }
    expect(1, 1);
}

/* No proof is possible: two harts keep taking a lock and giving it back, since a second is held. */
KERNEL(livelock)
{
    if (hart % 64) return;
    for (uint32_t state = hart;; delay(random_number(&state))) {
        if (atomic(SWAP_G, FLAG(0), 1)) continue;
        uint32_t turn = atomic(SWAP_G, FLAG(1), hart);
        atomic(SWAP_G, FLAG(0), 0);
        if (turn == 1) return;
    }
}

/* These hang, and the advice about them must be right. */

KERNEL(waits_for_a_two)
{
    if (hart == 1) FLAG(0)[0] = 1, evict(L2, FLAG(0));
    if (hart == 0)
        do evict(L2, FLAG(0));
        while (FLAG(0)[0] < 2);
}

/* The line in hart 1's L1 is dirty for another word, and has an older flag. */
KERNEL(neighbour_keeps_an_old_flag)
{
    if (hart == 1) FLAG(0)[1] = 7;
    shire_barrier();
    if (hart == 0) atomic(SWAP_G, FLAG(0), 1);
    if (hart == 0)
        while (global(FLAG(0)) != 5) {}
}

/* With bug 1 the write lacks its evict. With bug 2 the loop flushes its copy, and keeps it. */
KERNEL(one_evict_is_missing)
{
    if (hart == 0) DATA(0)[0] = FLAG(0)[0];
    chip_barrier();
    if (hart == 64) {
        FLAG(0)[0] = 1;
        if (bug != 1) evict(L3, FLAG(0));
        while (!global(FLAG(1))) {}
    }
    if (hart == 0) {
        for (; !FLAG(0)[0]; DATA(0)[0]++) {
            if (bug == 2) start_flush(L3, FLAG(0), 1);
            else evict(L3, FLAG(0));
        }
        atomic(SWAP_G, FLAG(1), 1);
        expect(1, 1);
    }
}

KERNEL(local_flag_across_shires)
{
    if (hart == 64) (void)atomic(OR_L, FLAG(0), 0);
    chip_barrier();
    if (hart == 0) atomic(SWAP_L, FLAG(0), 1);
    if (hart == 64)
        while (!atomic(OR_L, FLAG(0), 0)) {}
}

/* Two harts take two locks in opposite orders, through the same code. */
KERNEL(crossed_locks)
{
    if (hart < 2) atomic(SWAP_G, FLAG(hart), 1);
    shire_barrier();
    for (uint32_t state = hart; hart < 2 && atomic(SWAP_G, FLAG(!hart), 1);)
        delay(random_number(&state));
}

KERNEL(never_gets_to_give_up)
{
    for (uint64_t tries = 0; hart == 0 && !global(FLAG(0)) && tries < 1ul << 50; tries++) {}
}

KERNEL(leaves_before_the_barrier)
{
    if (hart < 100) shire_barrier();
}
