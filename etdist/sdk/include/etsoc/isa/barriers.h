/* A blocking barrier within one shire. It moves no cached data. */
#pragma once

#include <etsoc/isa/utils.h>

/* The masks name the minions whose hart 0 and hart 1 take part. Returns 1 to the last arrival. */
ETDIST_INLINE uint64_t shire_barrier(uint64_t barrier, uint64_t counter, uint64_t harts,
                                     uint64_t hart0_minions, uint64_t hart1_minions)
{
    uint64_t releases = flbarrier(barrier, harts - 1);
    if (releases) {
        SEND_FCC(SHIRE_OWN, THREAD_0, counter, hart0_minions);
        SEND_FCC(SHIRE_OWN, THREAD_1, counter, hart1_minions);
    }
    WAIT_FCC(counter);
    return releases;
}
