/* The operations of cacheops-umode.h under their short names. */
#pragma once

#include <etsoc/isa/cacheops-umode.h>

ETDIST_DEFINE_CACHE_OP(evict_va, evict_va)
ETDIST_DEFINE_CACHE_OP(flush_va, flush_va)
ETDIST_DEFINE_CACHE_OP(prefetch_va, prefetch_va)
ETDIST_DEFINE_L1_OP(lock_va, lock_va)
ETDIST_DEFINE_L1_OP(unlock_va, unlock_va)

/* evict_va for any number of lines. */
ETDIST_INLINE void evict_va_all(uint64_t use_tmask, uint64_t level, uint64_t address,
                                uint64_t more_lines, uint64_t stride, uint64_t id)
{
    for (uint64_t done = 0; done <= more_lines; done += 16) {
        uint64_t more = more_lines - done;
        evict_va(use_tmask, level, address + done * stride, more < 16 ? more : 15, stride, id);
    }
}

/* Covers the line of the byte just past the range too, as in the vendor's SDK. */
ETDIST_INLINE void evict(enum cop_dest level, const volatile void *start, uint64_t size)
{
    uint64_t address = (uint64_t)start;
    evict_va_all(0, level, address, (address % 64 + size) / 64, 64, 0);
}

ETDIST_INLINE void ucache_control(uint64_t scratchpad, uint64_t rate, uint64_t most)
{
    cache_ops_ucache_control(scratchpad, rate, most);
}

ETDIST_INLINE enum l1d_mode get_l1d_mode(void) { return cache_ops_get_l1d_mode(); }
ETDIST_INLINE void scp(uint64_t upper_bits, uint64_t lowest_bit) { cache_ops_scp(upper_bits, lowest_bit); }
ETDIST_INLINE void cb_drain(uint64_t shire, uint64_t bank) { cache_ops_cb_drain(shire, bank); }
