/* Branchy integer work on the stack: insertion sorts of pseudo-random numbers, hashed. */
#include "launch.h"

enum { LENGTH = 64 };

typedef struct {
    const uint32_t *seeds;
    struct OWN_LINES {
        uint32_t hash;
    } *out;
    uint32_t count, rounds;
} arguments;

static uint32_t xorshift(uint32_t state)
{
    state ^= state << 13;
    state ^= state >> 17;
    return state ^ state << 5;
}

static uint32_t hash_of_sorts(uint32_t state, uint32_t rounds)
{
    uint32_t sorted[LENGTH], hash = 0;
    for (uint32_t round = 0; round < rounds; round++) {
        for (uint64_t filled = 0; filled < LENGTH; filled++) {
            state = xorshift(state);
            uint64_t place = filled;
            for (; place > 0 && sorted[place - 1] > state; place--)
                sorted[place] = sorted[place - 1];
            sorted[place] = state;
        }
        for (uint64_t i = 0; i < LENGTH; i++)
            hash = hash * 31 + sorted[i];
    }
    return hash;
}

int64_t entry_point(const arguments *args, environment *env)
{
    for (uint64_t i = hart_rank(env); i < args->count; i += hart_count(env))
        args->out[i].hash = hash_of_sorts(args->seeds[i], args->rounds);
    return 0;
}
