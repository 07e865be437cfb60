/* The barrier across shires behind sync.h and platform.h. It moves no cached data. */
#pragma once

#include <etsoc/isa/atomic.h>
#include <etsoc/isa/utils.h>

/* `threads` has a bit for hart 0 and a bit for hart 1 of each minion. */
#define ETDIST_BOTH_HARTS 3u

ETDIST_INLINE void etdist_release(uint32_t shire, unsigned threads, fcc_t counter, uint32_t minions)
{
    for (uint32_t thread = THREAD_0; thread <= THREAD_1; thread++)
        if (threads >> thread & 1)
            fcc_send(shire, thread, counter, minions);
}

ETDIST_INLINE void etdist_release_shires(uint64_t shires, unsigned threads, fcc_t counter)
{
    for (uint32_t shire = 0; shires >> shire; shire++)
        if (shires >> shire & 1)
            etdist_release(shire, threads, counter, UINT32_MAX);
}

/* `arrived` counts shires. It is zero between uses. Returns true to the last arrival. */
ETDIST_INLINE bool etdist_meet_shires(uint64_t shires, unsigned threads, unsigned barrier, uint32_t *arrived)
{
    bool is_last = flbarrier(barrier, 32 * (unsigned)__builtin_popcount(threads) - 1) &&
                   atomic_add_global_32(arrived, 1) + 1 == (uint32_t)__builtin_popcountll(shires);
    if (is_last) {
        atomic_store_global_32(arrived, 0);
        FENCE
        etdist_release_shires(shires, threads, FCC_1);
    }
    fcc_consume(FCC_1);
    return is_last;
}
