/* Readers race with the writer on purpose, and try again if its sequence number has moved. */
#include <platform.h>

static void refresh(volatile uint32_t *pair)
{
    FENCE
    evict_va(0, to_L3, (uint64_t)pair, 1, 64, 0);
    WAIT_CACHEOPS
}

// etdist: accept data race, stale read - the sequence number is checked afterwards
static bool is_torn(volatile uint32_t *pair, uint32_t *sequence)
{
    uint32_t seen, first, second;
    do {
        seen = atomic_load_global_32(sequence);
        refresh(pair);
        first = pair[0], second = pair[16];
        FENCE
    } while (seen & 1 || atomic_load_global_32(sequence) != seen);
    return first != second;
}

int64_t entry_point(uint32_t **args)
{
    volatile uint32_t *pair = args[0];
    for (uint32_t round = 1; round <= 8; round++) {
        if (get_hart_id() == 0) {
            atomic_add_global_32(args[1], 1);
            FENCE
            pair[0] = pair[16] = round;
            refresh(pair);
            atomic_add_global_32(args[1], 1);
            FENCE
        } else if ((get_hart_id() == 2 || get_hart_id() == 64) && is_torn(pair, args[1])) {
            return -1;
        }
    }
    return 0;
}
