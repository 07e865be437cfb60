/* Every shire doubles the same row in place. It is a race, which a card's level shires survive. */
#include <platform.h>

struct arguments { uint32_t *row; uint64_t words, before, skew; };
enum { NOTHING, BARRIER_ALONE, CHIP_BARRIER, POLLED_BARRIER, LONG_WORK, A_FENCE };

static uint32_t arrivals[16] __attribute__((aligned(64))), marks[32][16] __attribute__((aligned(64)));

static void delay(uint64_t passes)
{
    for (uint64_t i = 0; i < passes; i++)
        NOP
}

static void evict_row(const struct arguments *args, uint64_t first)
{
    FENCE
    for (uint64_t line = first; line < args->words; line += 64 * 16)
        evict_past_l2(args->row + line, 1, 64);
    WAIT_CACHEOPS
}

int64_t entry_point(const struct arguments *args, const kernel_environment_t *env)
{
    uint64_t shire = get_shire_id(), first = 16 * (get_hart_id() % 64);
    if (args->before == CHIP_BARRIER || args->before == POLLED_BARRIER) {
        /* One shire writes the row anew, and all come to the barrier at different times. */
        if (shire == 0) {
            for (uint64_t line = first; line < args->words; line += 64 * 16)
                for (int i = 0; i < 16; i++)
                    args->row[line + i] = line + i;
            evict_row(args, first);
        }
        delay(args->skew * (shire * 7 % 32));
    }
    if (args->before == CHIP_BARRIER || args->before == BARRIER_ALONE)
        et_barrier_shires(env->shire_mask);
    if (args->before == POLLED_BARRIER) {
        et_barrier(ET_BARRIER_SHIRE);
        if (first == 0) {
            atomic_add_global_32(arrivals, 1);
            while (atomic_load_global_32(arrivals) % __builtin_popcountll(env->shire_mask)) {}
        }
        et_barrier(ET_BARRIER_SHIRE);
    }
    if (args->before == LONG_WORK)
        delay(100000 + shire);
    if (args->before == A_FENCE && shire % 2 && first == 0) {
        atomic_store_global_32(marks[shire], 1);
        FENCE
    }
    if (args->before == A_FENCE)
        et_barrier(ET_BARRIER_SHIRE);

    for (uint64_t line = first; line < args->words; line += 64 * 16) {
        uint32_t old[16];
        for (int i = 0; i < 16; i++)
            old[i] = args->row[line + i];
        delay(100);
        for (int i = 0; i < 16; i++)
#ifdef GLOBAL_STORES
            atomic_store_global_32(args->row + line + i, 2 * old[i]);
#else
            args->row[line + i] = 2 * old[i];
#endif
    }
#ifdef EVICTS
    evict_row(args, first);
#endif
    return 0;
}
