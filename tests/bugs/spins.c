/* Spins of several shapes. With the bug, nobody raises the flag that they wait for. */
#include "chip.h"

#define SCP_FLAG(n) (L2SCP(hart / 64)[n].words)

static void pause(unsigned rounds)
{
    while (rounds--)
        __asm__ volatile("");
}

/* Meanwhile, the first hart of each shire keeps changing something else. */
#define SPIN(name, flag, await)                 \
    KERNEL(name)                                \
    {                                           \
        if (hart % 64 == 0)                     \
            for (int n = 0; n < 8; n++)         \
                atomic(SWAP_G, SCP_FLAG(n), 0); \
        chip_barrier();                         \
        if (hart % 64) {                        \
            await;                              \
            expect(1, 1);                       \
            return;                             \
        }                                       \
        for (int n = 0; n < 100; n++) {         \
            atomic(ADD_G, DATA(hart), 1);       \
            fence();                            \
        }                                       \
        if (!bug)                               \
            atomic(SWAP_G, flag, 1);            \
    }

static unsigned any_of(line *flags, volatile unsigned count)
{
    unsigned raised = 0;
#pragma nounroll
    for (line *end = flags + count; flags < end; flags++)
        raised |= atomic(OR_G, flags, 0);
    return raised;
}

SPIN(in_dram, FLAG(0), while (!atomic(OR_G, FLAG(0), 0)))
SPIN(in_l2scp, SCP_FLAG(0), while (!atomic(OR_G, SCP_FLAG(0), 0)))
SPIN(on_either, SCP_FLAG(1), while (!(atomic(OR_G, SCP_FLAG(0), 0) | atomic(OR_G, SCP_FLAG(1), 0))))
SPIN(on_eight, SCP_FLAG(7), while (!any_of(L2SCP(hart / 64), 8)))

/* An atomic poll that never succeeds, beside another way out of the loop. */
#define NEVER atomic(OR_G, FLAG(1), 0)
#define OR_ELSE(name, signal, test)       \
    KERNEL(name)                          \
    {                                     \
        if (hart == 2) {                  \
            while (!(NEVER | (test))) {}  \
            expect(1, 1);                 \
        } else if (hart == 3) {           \
            pause(100000);                \
            signal;                       \
        }                                 \
    }

#define credits() ({ uint64_t both; __asm__ volatile("csrr %0, 0xCC0" : "=r"(both)); both; })
#define evict_everything() __asm__ volatile("li a0, 11\n ecall" ::: "a0", "memory")

OR_ELSE(or_a_credit, give_credit(2, 1), credits())
OR_ELSE(or_a_barrier, join(4, 2), *esr(0, 0x340100 + 8 * 4))
OR_ELSE(or_a_local_atomic, atomic(SWAP_L, FLAG(0), 1), atomic(OR_L, FLAG(0), 0))
OR_ELSE(or_a_load, atomic(SWAP_G, FLAG(0), 1); fence(); evict_everything(), *FLAG(0))

KERNEL(misses_a_plain_store)
{
    if (hart == 0) {
        pause(100000);
        *FLAG(0) = 1;
    } else if (hart == 2) {
        while (!atomic(OR_G, FLAG(0), 0)) {}
    }
}

KERNEL(round_a_delay)
{
    while (!*FLAG(0))
        pause(bug);
}

/* Its registers come round, but it is getting somewhere. */
KERNEL(counts_in_memory)
{
    if (hart == 0) {
        do
            pause(3000), ++*DATA(0);
        while (*DATA(0) < 2000);
        expect(1, 1);
    }
}

/* The first flag rises while a spin waits to read the second, whose line keeps changing. */
KERNEL(rises_in_mid_turn)
{
    if (hart == 0)
        for (int n = 0; n < 2; n++)
            atomic(SWAP_G, SCP_FLAG(n), 0);
    chip_barrier();
    if (hart == 2) {
        while (!(atomic(OR_G, SCP_FLAG(0), 0) | atomic(OR_G, FLAG(0), 0))) {}
        atomic(SWAP_G, SCP_FLAG(1), 1);
        expect(1, 1);
    } else if (hart == 4) {
        while (!atomic(OR_G, SCP_FLAG(1), 0)) {}
    } else if (hart == 6) {
        pause(100000);
        atomic(SWAP_G, FLAG(0) + 1, 1);
        pause(bug);
        atomic(SWAP_G, SCP_FLAG(0), 1);
        take_credit(1);
    }
    if (hart == 4)
        give_credit(6, 1);
}

/* The flag rises while a spin is in its delay, where its turns end in a cycle. */
KERNEL(rises_in_a_delay)
{
    if (hart == 2) {
        while (!atomic(OR_G, FLAG(0), 0))
            pause(30000);
        atomic(SWAP_G, FLAG(1), 1);
        expect(1, 1);
    } else if (hart == 4) {
        while (!atomic(OR_G, FLAG(1), 0)) {}
    } else if (hart == 6) {
        pause(bug);
        atomic(SWAP_G, FLAG(0), 1);
    }
}

/* The line that a spin has just loaded is evicted while the spin waits for another. */
KERNEL(evicted_in_mid_turn)
{
    if (hart == 2) {
        word *cached = FLAG(0), *never = FLAG(1);
        evict_everything(); /* with dirty lines, it would look different afterwards */
        while (!(*cached | atomic(OR_G, never, 0))) {}
        expect(1, 1);
    } else if (hart == 3) {
        pause(100000);
        atomic(SWAP_G, FLAG(0), 1);
        fence();
        atomic(SWAP_G, FLAG(1) + 1, 1);
        if (!NEVER)
            evict_everything();
    }
}
