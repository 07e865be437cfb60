/* Ways to hand data from hart 0 to a hart in another shire. The bug is a missing evict. */
#include "chip.h"

#define HAND_OVER(name, signal, await)       \
    KERNEL(name)                             \
    {                                        \
        word *flag = FLAG(0);                \
        if (hart == 0) {                     \
            *DATA(0) = 7;                    \
            if (!bug)                        \
                evict(L3, DATA(0));          \
            signal;                          \
        } else if (hart == FAR) {            \
            await;                           \
            expect(*DATA(0), 7);             \
        }                                    \
        (void)flag;                          \
    }

#define SCP_FLAG (L2SCP(1)[100].words)
#define evict_everything() __asm__ volatile("li a0, 11\n ecall" ::: "a0", "memory")

static line global_flag;

static void raise_flag(word *flag)
{
    *flag = 1;
    evict(L3, flag);
}

__attribute__((noinline)) static uint32_t read_afresh(word *flag)
{
    evict(L3, flag);
    return *flag;
}

static int is_raised(word *flag)
{
    evict(L3, flag);
    if (*flag == 1)
        return 1;
    return 0;
}

static void back_off(word *flag)
{
    for (unsigned pause = 1; !is_raised(flag); pause += pause < 8)
        for (volatile unsigned n = 0; n < pause; n++)
            ;
}

static void sweep(line *flags)
{
    for (unsigned raised = 0; raised < 3;) {
        raised = 0;
        for (unsigned n = 0; n < 3; n++) {
            evict(L3, &flags[n]);
            raised += flags[n].words[0];
        }
    }
}

static uint64_t credits(void)
{
    uint64_t both;
    __asm__ volatile("csrr %0, 0xCC0" : "=r"(both)::"memory");
    return both;
}

/* Eight words at once, past the caches: fswg.ps and flwg.ps. */
static void store_vector(word *flag)
{
    set_f0(1);
    __asm__ volatile(".insn r 0x0b, 7, 0x29, f0, %0, x0" ::"r"(flag) : "memory");
}

static uint32_t load_vector(word *flag)
{
    __asm__ volatile(".insn r 0x0b, 7, 0x09, f0, %0, x0" ::"r"(flag) : "f0", "memory");
    return get_f0();
}

static void take_items(word *count, unsigned wanted)
{
    for (unsigned taken = 0; taken < wanted;) {
        evict(L3, count);
        if (*count == taken)
            continue;
        count[16] = ++taken;
    }
}

static void lower_scp_flag(void)
{
    *SCP_FLAG = 0;
    evict(L2, SCP_FLAG);
    give_credit(0, 1);
}

static void count_spins(word *flag)
{
    while (!is_raised(flag))
        flag[16] += 1;
}

HAND_OVER(vector_flag, store_vector(flag), while (!load_vector(flag)))
HAND_OVER(within_the_work_loop, raise_flag(flag), take_items(flag, args->bug / 2 + 1))
HAND_OVER(keeping_statistics, raise_flag(flag), count_spins(flag))
HAND_OVER(byte_flag, raise_flag(flag), while (!*(volatile uint8_t *)flag) evict(L3, flag))
HAND_OVER(through_the_firmware, raise_flag(flag), while (!*flag) evict_everything())
HAND_OVER(in_l2scp, take_credit(1); *SCP_FLAG = 1; evict(L2, SCP_FLAG), lower_scp_flag(); while (!*SCP_FLAG) evict(L2, SCP_FLAG))
HAND_OVER(test_first, raise_flag(flag), while (!*flag) evict(L3, flag))
HAND_OVER(test_last, raise_flag(flag), do evict(L3, flag); while (*flag != 1))
HAND_OVER(kept_in_a_variable, raise_flag(flag), for (uint32_t seen = *flag; !seen; seen = *flag) evict(L3, flag))
HAND_OVER(bounded, raise_flag(flag), for (int n = 0; n < 1 << 30 && !*flag; n++) evict(L3, flag))
HAND_OVER(through_a_call, raise_flag(flag), while (!read_afresh(flag)))
HAND_OVER(with_back_off, raise_flag(flag), back_off(flag))
HAND_OVER(three_flags, for (int n = 0; n < 3; n++) raise_flag(FLAG(n)), sweep(args->flags))
HAND_OVER(either_flag, raise_flag(FLAG(1)), while (!*FLAG(0) && !*FLAG(1)) (evict(L3, FLAG(0)), evict(L3, FLAG(1))))
HAND_OVER(static_flag, atomic(SWAP_G, global_flag.words, 1), while (!global_flag.words[0]) evict(L3, &global_flag); atomic(SWAP_G, global_flag.words, 0))
HAND_OVER(plain_to_atomic, raise_flag(flag), while (!atomic(OR_G, flag, 0)))
HAND_OVER(atomic_to_atomic, atomic(ADD_G, flag, 1), while (!atomic(ADD_G, flag, 0)))
HAND_OVER(swapped_back, atomic(SWAP_G, flag, 1), while (!atomic(SWAP_G, flag, 0)))
HAND_OVER(global_store, store_byte_globally(flag, 1), while (!atomic(OR_G, flag, 0)))
HAND_OVER(by_credit, give_credit(FAR, 1), take_credit(1))
HAND_OVER(by_counting_credits, give_credit(FAR, 1), while (!credits()))
HAND_OVER(by_barrier_count, join(4, 2), while (!*esr(0, 0x340100 + 8 * 4)))
HAND_OVER(by_transfer, send(FAR / 2); wait(TRANSFER), receive(0); wait(TRANSFER))

KERNEL(flag_beside_data)
{
    word *both = FLAG(0);
    if (hart == 0) {
        both[4] = 7;
        raise_flag(both);
    } else if (hart == FAR) {
        while (!*both)
            evict(L3, both);
        expect(both[4], 7);
    }
}

KERNEL(locked)
{
    if (hart % 16 == 0) {
        while (atomic(SWAP_G, FLAG(0), 1))
            ;
        *DATA(0) += 1;
        evict(bug ? L2 : L3, DATA(0));
        atomic(SWAP_G, FLAG(0), 0);
    }
    chip_barrier();
    if (hart == 1)
        expect(*DATA(0), 4 * SHIRES);
}

KERNEL(sense_barrier)
{
    if (hart % 32)
        return;
    for (uint32_t round = 1; round <= 4; round++) {
        word *own = DATA(hart + round % 2), *other = DATA((hart ^ FAR) + round % 2);
        *own = round;
        evict(L3, own);
        if (atomic(ADD_G, FLAG(0), 1) == 2 * SHIRES - 1) {
            atomic(SWAP_G, FLAG(0), 0);
            fence();
            atomic(SWAP_G, FLAG(1), round % 2);
        }
        while (atomic(OR_G, FLAG(1), 0) != round % 2)
            ;
        if (!bug)
            evict(L3, other);
        expect(*other, round);
    }
}

KERNEL(firmware_evicts)
{
    *DATA(hart) = hart + 1;
    fence();
    if (!bug)
        evict_everything();
    chip_barrier();
    expect(*DATA(hart ^ FAR), (hart ^ FAR) + 1);
}

KERNEL(gives_up)
{
    if (hart == 0) {
        *FLAG(0) = 1;
        if (!bug)
            evict(L3, FLAG(0));
        give_credit(FAR, 1);
    } else if (hart == FAR) {
        take_credit(1);
        unsigned tries = 0;
        while (!*FLAG(0) && ++tries < 50)
            evict(L3, FLAG(0));
        expect(tries, 0);
    }
    chip_barrier();
}

KERNEL(counts_while_it_waits)
{
    uint64_t spins = 0;
    word *flag = FLAG(0);
    if (hart == 0)
        *flag = 1;
    while (hart == 1 && !*flag)
        __asm__ volatile("addi %0, %0, 1" : "+r"(spins));
}

/* Real kernels count on the two harts of a minion staying about level. */
KERNEL(resets_a_flag)
{
    word *flag = L2SCP(hart / 64)[hart % 64 / 2].words;
    if (hart & 1) {
        *flag = 0;
        evict(L2, flag);
        return;
    }
    for (int n = 0; n < 3; n++)
        wait(CACHE_OPS);
    expect(*flag, 0);
    *flag = 1;
    evict(L2, flag);
}

/* Hart 1's store was acknowledged long ago, so its fence must not let hart 0 run ahead. */
KERNEL(fences_for_itself)
{
    if (hart == 1)
        atomic(SWAP_G, DATA(0), 1);
    chip_barrier();
    chip_barrier();
    if (hart == 0) {
        atomic(SWAP_G, DATA(1), 1);
        give_credit(1, 1);
        for (int n = 0; n < 3; n++)
            wait(CACHE_OPS);
        expect(atomic(OR_L, FLAG(0), 0), 1);
    } else if (hart == 1) {
        take_credit(1);
        fence();
        atomic(SWAP_L, FLAG(0), 1);
    }
}
