/* Round after round, each hart mixes in the value of a hart in the next shire. A barrier across
 * the chip ends each round. */
#include "evict.h"
#include <etsoc/isa/atomic.h>

typedef struct OWN_LINES {
    uint32_t value;
} cell;

typedef struct {
    const uint32_t *seeds;
    cell *out;
    cell *mailboxes; /* two per hart, so that a fast hart cannot overwrite what a slow one needs */
    uint32_t *arrivals;
    uint32_t rounds;
} arguments;

/* The last hart of each shire reports to a global counter. The last of those wakes everyone. */
static void chip_barrier(uint32_t *arrivals, uint64_t mask, uint32_t shires)
{
    if (flbarrier(0, HARTS_PER_SHIRE - 1) && (atomic_add_global_32(arrivals, 1) + 1) % shires == 0)
        for (uint32_t shire = 0; mask >> shire; shire++)
            if (mask >> shire & 1) {
                fcc_send(shire, THREAD_0, FCC_0, UINT32_MAX);
                fcc_send(shire, THREAD_1, FCC_0, UINT32_MAX);
            }
    wait_fcc(FCC_0);
}

int64_t entry_point(const arguments *args, environment *env)
{
    const arguments own = *args;
    uint64_t mask = env->shire_mask, shires = shire_count(env), rank = hart_rank(env);
    uint64_t neighbour = (rank + HARTS_PER_SHIRE + 1) % hart_count(env);
    uint32_t value = own.seeds[rank];
    for (uint32_t round = 0; round < own.rounds; round++) {
        cell *outgoing = &own.mailboxes[2 * rank + round % 2];
        cell *incoming = &own.mailboxes[2 * neighbour + round % 2];
        outgoing->value = value;
        evict_and_wait(to_L3, outgoing, sizeof(cell));
        chip_barrier(own.arrivals, mask, shires);
        evict_and_wait(to_L3, incoming, sizeof(cell));
        value = value * 31 + incoming->value;
    }
    own.out[rank].value = value;
    return 0;
}
