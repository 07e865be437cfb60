/* Harts work in phases, and wait between them for a flag. In each phase another of them leads.
 * At a barrier all work, the leader twice as much. Without one only the leader works. */
#include "../../../etdist/bench/silicon/kernels/probe.h"
#include <etsoc/isa/atomic.h>

enum { CREDITS, LOCAL, GLOBAL, SCRATCHPAD, THROUGH_L2, THROUGH_L3 };

typedef struct {
    result *results;
    uint32_t *words;
    uint64_t fresh; /* if not 0, each step of the work loads another line from here */
    uint64_t flag, has_barrier, shires, minions, phases, steps;
    uint64_t gap; /* in words, from the count of arrivals to the flag */
} arguments;

static inline void evict(const arguments *a, volatile uint32_t *word)
{
    FENCE;
    cache_ops_evict_va(0, a->flag == THROUGH_L2 ? to_L2 : to_L3, (uint64_t)word, 0, LINE_BYTES, 0);
    WAIT_CACHEOPS;
}

static void set(const arguments *a, volatile uint32_t *flag, uint32_t value)
{
    if (a->flag == CREDITS) {
        for (uint64_t shire = 0; shire < a->shires; shire++)
            fcc_send(shire, 0, FCC_0, (1UL << a->minions) - 1);
    } else if (a->flag == LOCAL) {
        atomic_store_local_32(flag, value);
    } else if (a->flag <= SCRATCHPAD) {
        atomic_store_global_32(flag, value);
    } else {
        *flag = value;
        evict(a, flag);
    }
}

static void await(const arguments *a, volatile uint32_t *flag, uint32_t value)
{
    if (a->flag == CREDITS)
        fcc_consume(FCC_0);
    else if (a->flag == LOCAL)
        while (atomic_load_local_32(flag) < value) {}
    else if (a->flag <= SCRATCHPAD)
        while (atomic_load_global_32(flag) < value) {}
    else
        while (evict(a, flag), *flag < value) {}
}

static void meet(const arguments *a, uint32_t number, int has_barrier, int leads)
{
    uint32_t *count = a->flag == SCRATCHPAD ? (uint32_t *)scratchpad_of(0) : a->words;
    if (has_barrier) {
        int is_local = a->flag == LOCAL || a->flag == THROUGH_L2;
        uint32_t before = is_local ? atomic_add_local_32(count, 1) : atomic_add_global_32(count, 1);
        leads = before + 1 == number * a->minions * a->shires;
    }
    if (leads)
        set(a, count + a->gap, number);
    await(a, count + a->gap, number);
}

int64_t entry_point(const arguments *args)
{
    arguments a = *args;
    uint64_t minion = get_minion_id() % MINIONS_PER_SHIRE, rank = minion * a.shires + get_shire_id();
    if (get_thread_id() || minion >= a.minions)
        return 0;
    meet(&a, 1, 1, 0);
    uint64_t start = clock();
    for (uint32_t phase = 0; phase < a.phases; phase++) {
        int leads = rank == phase % (a.shires * a.minions);
        uint64_t left = a.steps * (leads + a.has_barrier);
        uint64_t line = a.fresh + phase * 2 * a.steps * LINE_BYTES;
        if (left && a.fresh)
            asm volatile("0: ld t0, 0(%1)\n add %1, %1, t0\n addi %1, %1, 64\n addi %0, %0, -1\n bnez %0, 0b"
                         : "+r"(left), "+r"(line) : : "t0");
        else if (left)
            asm volatile("0: addi %0, %0, -1\n bnez %0, 0b" : "+r"(left));
        meet(&a, phase + 2, a.has_barrier, leads);
    }
    report(a.results, start);
    return 0;
}
