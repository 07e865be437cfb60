/* The one tool for sharing data: a writer evicts to publish, a reader to drop its stale copy. */
#pragma once

#include "launch.h"
#include <etsoc/isa/cacheops.h>

/* `start` and `bytes` are multiples of a line. L2 reaches the shire, L3 the whole chip. */
ETDIST_INLINE void evict_and_wait(enum cop_dest level, const void *start, uint64_t bytes)
{
    FENCE
    evict_va_all(false, level, (uint64_t)start, bytes / LINE_BYTES - 1, LINE_BYTES, 0);
    WAIT_CACHEOPS
}
