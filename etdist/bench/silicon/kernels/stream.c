/* Hart 0 of some minions goes round a private slice with tensor loads, two at a time, or stores.
 * It goes on, eight at a time, for at least so many cycles and operations, and reports the cycles
 * for each 1024 of them. */
#include "probe.h"

typedef struct {
    result *results;
    const uint8_t *partners; /* for each shire, whose L2 scratchpad it uses */
    uint64_t memory;         /* 0 for that scratchpad */
    uint64_t slice, minions, rows, stride, step;
    uint64_t starts, spacing; /* minions start at so many places in their slices, this far apart */
    uint64_t warm_ups, cycles, operations, stores;
} arguments;

static inline __attribute__((always_inline)) uint64_t stream(arguments a, uint64_t base, uint64_t offset, uint64_t count)
{
    for (uint64_t n = 0; n < count; n++) {
        if (a.stores) {
            tensor_store(0, 0, 1, a.rows - 1, base + offset, 0, 32);
        } else {
            tensor_wait(n % 2);
            tensor_load(0, 0, n % 2 * TILE, 0, 0, base + offset, 0, a.rows - 1, a.stride, n % 2);
        }
        offset = offset + a.step < a.slice ? offset + a.step : 0;
    }
    if (a.stores)
        tensor_wait(TENSOR_STORE_WAIT);
    return offset;
}

int64_t entry_point(const arguments *args, environment *env)
{
    arguments a = *args;
    uint64_t minion = get_minion_id() % MINIONS_PER_SHIRE, offset = 0;
    uint64_t base = a.memory ? a.memory + get_minion_id() * a.slice
                             : scratchpad_of(a.partners[get_shire_id()]) + minion * a.slice;
    base += minion % a.starts * a.spacing;
    if (get_thread_id())
        return 0;
    if (minion < a.minions)
        offset = stream(a, base, 0, a.warm_ups);
    tensor_wait(0);
    tensor_wait(1);
    meet_in_chip(env);
    if (minion < a.minions) {
        uint64_t start = clock(), operations = 0;
        for (; operations < a.operations || clock() - start < a.cycles; operations += 8)
            offset = stream(a, base, offset, 8);
        tensor_wait(0);
        tensor_wait(1);
        a.results[get_hart_id()].cycles = (clock() - start) * 1024 / operations;
    }
    return 0;
}
