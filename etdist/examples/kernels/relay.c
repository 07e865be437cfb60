/* Stage after stage, each hart reads a slice of the previous shire's L2 scratchpad, adds one, and
 * writes it to its own shire's. The shires in the mask must be numbered from 0, without gaps. */
#include "chip_barrier.h"
#include "evict.h"
#include <etdist/simd.h>

enum { SLICE_WORDS = 1024, SLICE_BYTES = 4 * SLICE_WORDS };

typedef struct {
    const uint32_t *in;
    uint32_t *out, *arrivals;
    uint32_t stages;
} arguments;

static uint32_t *slice(uint64_t shire, uint32_t stage)
{
    uint64_t number = stage % 2 * HARTS_PER_SHIRE + get_hart_id() % HARTS_PER_SHIRE;
    return (uint32_t *)(0x80000000 + (shire << 23) + number * SLICE_BYTES);
}

int64_t entry_point(const arguments *args, environment *env)
{
    uint64_t shires = shire_count(env), shire = get_shire_id(), start = get_hart_id() * SLICE_WORDS;
    if (env->shire_mask >> shires)
        return -1;
    for (uint32_t stage = 0; stage < args->stages; stage++) {
        const uint32_t *from = stage ? slice((shire + shires - 1) % shires, stage - 1) : args->in + start;
        uint32_t *to = stage + 1 < args->stages ? slice(shire, stage) : args->out + start;
        for (uint64_t i = 0; i < SLICE_WORDS; i += SIMD_LANES)
            u32x8_store(to + i, u32x8_load(from + i) + 1);
        evict_and_wait(to_L2, to, SLICE_BYTES);
        evict_and_wait(to_L2, from, SLICE_BYTES);
        chip_barrier(args->arrivals, env->shire_mask, shires);
    }
    return 0;
}
