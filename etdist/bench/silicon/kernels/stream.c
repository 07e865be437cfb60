/* Hart 0 of some minions goes round a private slice with tensor loads, two at a time, or stores. */
#include "probe.h"

typedef struct {
    result *results;
    uint64_t memory; /* 0 for the L2 scratchpad of the shire that is `distance` further on */
    uint64_t distance, slice, minions, rows, step, warm_ups, operations, stores;
} arguments;

static inline __attribute__((always_inline)) uint64_t stream(arguments a, uint64_t base, uint64_t offset, uint64_t count)
{
    for (uint64_t n = 0; n < count; n++) {
        if (a.stores) {
            tensor_store(0, 0, 1, a.rows - 1, base + offset, 0, 32);
        } else {
            tensor_wait(n % 2);
            tensor_load(0, 0, n % 2 * TILE, 0, 0, base + offset, 0, a.rows - 1, LINE_BYTES, n % 2);
        }
        offset = offset + a.step < a.slice ? offset + a.step : 0;
    }
    tensor_wait(0);
    tensor_wait(1);
    tensor_wait(TENSOR_STORE_WAIT);
    return offset;
}

int64_t entry_point(const arguments *args, environment *env)
{
    arguments a = *args;
    uint64_t minion = get_minion_id() % MINIONS_PER_SHIRE, offset = 0;
    uint64_t base = a.memory ? a.memory + get_minion_id() * a.slice
                             : scratchpad_of((get_shire_id() + a.distance) % 32) + minion * a.slice;
    if (get_thread_id())
        return 0;
    if (minion < a.minions)
        offset = stream(a, base, 0, a.warm_ups);
    meet_in_chip(env);
    if (minion < a.minions) {
        uint64_t start = clock();
        stream(a, base, offset, a.operations);
        report(a.results, start);
    }
    return 0;
}
