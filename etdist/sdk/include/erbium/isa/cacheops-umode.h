/* Cache operations, all as far as the L2. FENCE before one, and WAIT_CACHEOPS after it.
 * `more_lines` is the number of lines minus one, at most 15. */
#pragma once

#include <etdist/erbium.h>

#define CACHEOP_DST_L2 1ULL

#define ETDIST_DEFINE_L2_OP(name)                                                       \
    ETDIST_INLINE void name(uint64_t use_tmask, uint64_t address, uint64_t more_lines,  \
                            uint64_t stride, uint64_t id)                               \
    {                                                                                   \
        cache_ops_##name(use_tmask, to_L2, address, more_lines, stride, id);            \
    }

ETDIST_DEFINE_L2_OP(evict_va)
ETDIST_DEFINE_L2_OP(flush_va)
ETDIST_DEFINE_L2_OP(prefetch_va)
ETDIST_DEFINE_L1_OP(lock_va, lock_va)
ETDIST_DEFINE_L1_OP(unlock_va, unlock_va)

/* evict_va for any number of lines. As in the vendor's SDK, it counts each 16 lines as 15, and so
 * goes up to a fifteenth too far. */
ETDIST_INLINE void evict_va_all(uint64_t use_tmask, uint64_t address, uint64_t more_lines,
                                uint64_t stride, uint64_t id)
{
    for (; more_lines >= 16; more_lines -= 15, address += 16 * stride)
        evict_va(use_tmask, address, 15, stride, id);
    evict_va(use_tmask, address, more_lines, stride, id);
}

/* Covers the line of the byte just past the range too. */
ETDIST_INLINE void evict(const volatile void *start, uint64_t size)
{
    evict_va_all(0, (uint64_t)start, ((uint64_t)start % 64 + size) / 64, 64, 0);
}

#define ucache_control(scratchpad, rate, most) cache_ops_ucache_control(scratchpad, rate, most)
#define get_l1d_mode() cache_ops_get_l1d_mode()
#define scp(upper_bits, lowest_bit) cache_ops_scp(upper_bits, lowest_bit)

/* These are privileged, so the firmware does them. */
#define evict_sw(use_tmask, way, set, more_lines) cache_ops_priv_evict_sw(use_tmask, to_L2, way, set, more_lines)
#define flush_sw(use_tmask, way, set, more_lines) cache_ops_priv_flush_sw(use_tmask, to_L2, way, set, more_lines)
#define lock_sw(way, address) cache_ops_priv_l1_cache_lock_sw(way, address)
#define unlock_sw(way, set) cache_ops_priv_l1_cache_unlock_sw(way, set)
#define cache_invalidate(instructions, tlb) cache_ops_priv_cache_invalidate(instructions, tlb)
#define evict_l1(use_tmask) cache_ops_priv_evict_l1((use_tmask) & 1, to_L2)
#define set_l1_cache_control(split, scratchpad) syscall(SYSCALL_CACHE_CONTROL, (split) & 1, (scratchpad) & 1, 0)
