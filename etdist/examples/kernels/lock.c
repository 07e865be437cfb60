/* Every hart adds its number to one total, with plain accesses under one spin lock. */
#include "evict.h"
#include <etsoc/isa/atomic.h>

typedef struct {
    const uint32_t *numbers;
    uint32_t *total, *lock;
    uint32_t count;
} arguments;

int64_t entry_point(const arguments *args, environment *env)
{
    for (uint64_t i = hart_rank(env); i < args->count; i += hart_count(env)) {
        while (atomic_exchange_global_32(args->lock, 1))
            ;
        evict_and_wait(to_L3, args->total, LINE_BYTES);
        *args->total += args->numbers[i];
        evict_and_wait(to_L3, args->total, LINE_BYTES);
        atomic_store_global_32(args->lock, 0);
    }
    return 0;
}
