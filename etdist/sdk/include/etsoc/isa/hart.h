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

/* The hart's number among those of these shires, or -1 if it is in none of them. */
ETDIST_INLINE int etdist_hart_rank(uint64_t shires)
{
    uint64_t own = 1ULL << get_shire_id();
    return shires & own ? __builtin_popcountll(shires & (own - 1)) * 64 + (int)(get_hart_id() % 64) : -1;
}
