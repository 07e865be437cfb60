/* A barrier for every hart of the launch. `arrivals` starts as zero. */
#pragma once

#include "launch.h"
#include <etsoc/isa/atomic.h>
#include <etsoc/isa/fcc.h>
#include <etsoc/isa/flb.h>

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
