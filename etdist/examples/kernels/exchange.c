/* Round after round, each hart mixes in the value of a hart in the next shire. A barrier across
 * the chip ends each round. */
#include "chip_barrier.h"
#include "evict.h"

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
