/* Where the calling hart is. Hart and minion numbers count across the whole chip. */
#pragma once

#include <etdist/base.h>

#define SOC_MINIONS_PER_SHIRE 32
#define THIS_SHIRE 0xFF

ETDIST_INLINE unsigned int get_hart_id(void)
{
    uint64_t hart;
    __asm__("csrr %0, hartid" : "=r"(hart));
    return (unsigned int)hart;
}

ETDIST_INLINE unsigned int get_shire_id(void) { return get_hart_id() / 64; }
ETDIST_INLINE unsigned int get_minion_id(void) { return get_hart_id() / 2; }
ETDIST_INLINE unsigned int get_thread_id(void) { return get_hart_id() % 2; }

/* 0 to 3, within the shire. */
ETDIST_INLINE unsigned int get_neighborhood_id(void) { return get_hart_id() / 16 % 4; }
