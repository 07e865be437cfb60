/* Fast local barriers: 32 arrival counters per shire. Joining one never blocks. */
#pragma once

#include <etdist/base.h>
#include <etsoc/isa/esr_defines.h>

#define FLB_COUNT 32

/* Returns 1 to the hart that finds `others` arrivals before its own, and resets the counter. */
ETDIST_INLINE uint64_t flbarrier(uint64_t barrier, uint64_t others)
{
    uint64_t last;
    __asm__ volatile("csrrw %0, flb, %1" : "=r"(last) : "r"(others << 5 | barrier % FLB_COUNT) : "memory");
    return last;
}

#define READ_FLB(shire, barrier) (((volatile uint64_t *)ESR_SHIRE(shire, FAST_LOCAL_BARRIER0))[barrier])
#define INIT_FLB(shire, barrier) (READ_FLB(shire, barrier) = 0)
#define WAIT_FLB(threads, barrier, result) ((result) = flbarrier(barrier, (uint64_t)(threads) - 1))

ETDIST_INLINE void flbarrier_set(uint32_t shire, uint32_t barrier, uint64_t value)
{
    READ_FLB(shire, barrier) = value;
}
