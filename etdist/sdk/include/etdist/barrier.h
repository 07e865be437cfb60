/* The barrier across shires behind sync.h and platform.h. It moves no cached data. */
#pragma once

#include <etsoc/isa/atomic.h>
#include <etsoc/isa/hart.h>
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

ETDIST_INLINE bool etdist_is_last_in_shire(unsigned threads, unsigned barrier)
{
    return flbarrier(barrier, SOC_MINIONS_PER_SHIRE * (unsigned)__builtin_popcount(threads) - 1);
}

/* Returns true to the last arrival. The first shire takes from `arrived` what the others add, so it
 * comes back to zero just when all are there, and needs no reset. */
ETDIST_INLINE bool etdist_meet_shires(uint64_t shires, unsigned threads, unsigned barrier, uint32_t *arrived)
{
    bool is_first = get_shire_id() == (unsigned)__builtin_ctzll(shires);
    uint32_t share = is_first ? 1 - (uint32_t)__builtin_popcountll(shires) : 1;
    bool is_last = etdist_is_last_in_shire(threads, barrier) && atomic_add_global_32(arrived, share) + share == 0;
    if (is_last)
        etdist_release_shires(shires, threads, FCC_1);
    fcc_consume(FCC_1);
    return is_last;
}
