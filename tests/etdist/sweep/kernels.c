/* A loop over cache lines, for a chip of 4 shires, with the faults that a sweep must show. */
#include "../../../etdist/examples/kernels/launch.h"

enum { SCALES, DROPS, HANGS, COUNTS, SUMS, NEEDS_FEW };
enum { HARTS = 256 };

#ifndef FACTOR
#define FACTOR 2
#endif

typedef struct {
    const float *in;
    float *out;
    volatile uint32_t *arrivals;
    uint64_t kind, lines;
} arguments;

static uint32_t add_global(volatile uint32_t *word, uint32_t amount)
{
    uint32_t old;
    __asm__ volatile("amoaddg.w %0, %2, (%1)" : "=r"(old) : "r"(word), "r"(amount) : "memory");
    return old;
}

int64_t entry_point(const arguments *args, environment *env)
{
    uint64_t rank = hart_rank(env), harts = args->kind == DROPS ? HARTS : hart_count(env);
    if (args->kind == NEEDS_FEW && shire_count(env) > 2)
        return -7;
    if (args->kind == SUMS) {
        for (uint64_t lane = 0; rank == 0 && lane < WORDS_PER_LINE; lane++)
            for (uint64_t part = 0; part < harts; part++)
                for (uint64_t line = part; line < args->lines; line += harts)
                    args->out[lane] += args->in[line * WORDS_PER_LINE + lane];
        return 0;
    }
    if (args->kind == HANGS || args->kind == COUNTS) {
        add_global(args->arrivals, 1);
        /* A count with no end at all would be a hang too. */
        for (volatile uint64_t spins = 0; rank == 0 && add_global(args->arrivals, 0) < HARTS && spins < 1ul << 62;)
            for (int i = 0; args->kind == COUNTS && i < 10000; i++)
                spins++;
    }
    for (uint64_t line = rank; line < args->lines; line += harts)
        for (uint64_t i = line * WORDS_PER_LINE; i < (line + 1) * WORDS_PER_LINE; i++)
            args->out[i] = FACTOR * args->in[i];
    return 0;
}
