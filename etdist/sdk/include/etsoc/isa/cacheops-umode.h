/* Cache operations. They are asynchronous: FENCE before one, and WAIT_CACHEOPS after it.
 * `more_lines` is the number of lines minus one, at most 15. */
#pragma once

#include <etsoc/isa/cacheops_common.h>
#include <etsoc/isa/syscall.h>
#include <etsoc/isa/utils.h>

#define ETDIST_DEFINE_CACHE_OP(name, csr)                                                       \
    ETDIST_INLINE void name(uint64_t use_tmask, uint64_t level, uint64_t address,               \
                            uint64_t more_lines, uint64_t stride, uint64_t id)                  \
    {                                                                                           \
        uint64_t request = ETDIST_CACHE_OP(use_tmask, level, more_lines) | ETDIST_LINE(address); \
        ETDIST_CSR_WRITE_WITH_X31(csr, request, ETDIST_STRIDE_AND_ID(stride, id));              \
    }

#define ETDIST_DEFINE_L1_OP(name, csr)                                                          \
    ETDIST_INLINE void name(uint64_t use_tmask, uint64_t address, uint64_t more_lines,          \
                            uint64_t stride, uint64_t id)                                       \
    {                                                                                           \
        uint64_t request = ETDIST_CACHE_OP(use_tmask, to_L1, more_lines) | ETDIST_LINE(address); \
        ETDIST_CSR_WRITE_WITH_X31(csr, request, ETDIST_STRIDE_AND_ID(stride, id));              \
    }

ETDIST_DEFINE_CACHE_OP(cache_ops_evict_va, evict_va)
ETDIST_DEFINE_CACHE_OP(cache_ops_flush_va, flush_va)
ETDIST_DEFINE_CACHE_OP(cache_ops_prefetch_va, prefetch_va)
ETDIST_DEFINE_L1_OP(cache_ops_lock_va, lock_va)
ETDIST_DEFINE_L1_OP(cache_ops_unlock_va, unlock_va)

/* As in the vendor's SDK, this is a single operation. It covers the line of the byte just past
 * the range too, and its line count wraps at 16. evict() in cacheops.h takes any size. */
ETDIST_INLINE void cache_ops_evict(enum cop_dest level, const volatile void *start, uint64_t size)
{
    uint64_t address = (uint64_t)start;
    cache_ops_evict_va(0, level, address, (address % 64 + size) / 64, 64, 0);
}

ETDIST_INLINE void cache_ops_ucache_control(uint64_t scratchpad, uint64_t rate, uint64_t most)
{
    ETDIST_CSR_WRITE(ucache_control, ETDIST_FIELD(most, 5, 6) | ETDIST_FIELD(rate, 3, 2) |
                                         ETDIST_FIELD(scratchpad, 1, 1));
}

ETDIST_INLINE enum l1d_mode cache_ops_get_l1d_mode(void)
{
    uint64_t control = ETDIST_CSR_READ(ucache_control);
    if (!(control & 1))
        return l1d_shared;
    return control & 2 ? l1d_scp : l1d_split;
}

/* Writes ucache_control once the hart's accesses and cache operations have finished. */
ETDIST_INLINE void cache_ops_scp(uint64_t upper_bits, uint64_t lowest_bit)
{
    FENCE
    WAIT_CACHEOPS
    ETDIST_CSR_WRITE(ucache_control, upper_bits << 1 | ETDIST_FIELD(lowest_bit, 1, 0));
}

/* Sends the partial lines that tensor stores left in one L2 bank on to L3, and waits. */
ETDIST_INLINE void cache_ops_cb_drain(uint64_t shire, uint64_t bank)
{
    enum { START_DRAIN = 0xA01, IDLE = 4 };
    volatile uint64_t *control = (volatile uint64_t *)ESR_CACHE(shire, bank, SC_IDX_COP_SM_CTL_USER);
    while ((uint8_t)(*control >> 24) != IDLE) {}
    *control = START_DRAIN;
    while ((uint8_t)(*control >> 24) != IDLE) {}
}

/* The rest are privileged, so the firmware does them. */

ETDIST_INLINE int64_t cache_ops_priv_evict_sw(uint64_t use_tmask, uint64_t level, uint64_t way,
                                              uint64_t set, uint64_t more_lines)
{
    uint64_t request = ETDIST_CACHE_OP(use_tmask, level, more_lines) | ETDIST_SET_AND_WAY(set, way);
    return syscall(SYSCALL_CACHE_OPS_EVICT_SW, request, 0, 0);
}

ETDIST_INLINE int64_t cache_ops_priv_flush_sw(uint64_t use_tmask, uint64_t level, uint64_t way,
                                              uint64_t set, uint64_t more_lines)
{
    uint64_t request = ETDIST_CACHE_OP(use_tmask, level, more_lines) | ETDIST_SET_AND_WAY(set, way);
    return syscall(SYSCALL_CACHE_OPS_FLUSH_SW, request, 0, 0);
}

ETDIST_INLINE int64_t cache_ops_priv_l1_cache_lock_sw(uint64_t way, uint64_t address)
{
    uint64_t request = ETDIST_FIELD(way, 2, 55) | ETDIST_FIELD(address / 64, 34, 6);
    return syscall(SYSCALL_CACHE_OPS_LOCK_SW, request, 0, 0);
}

ETDIST_INLINE int64_t cache_ops_priv_l1_cache_unlock_sw(uint64_t way, uint64_t set)
{
    uint64_t request = ETDIST_FIELD(way, 2, 55) | ETDIST_FIELD(set, 4, 6);
    return syscall(SYSCALL_CACHE_OPS_UNLOCK_SW, request, 0, 0);
}

ETDIST_INLINE int64_t cache_ops_priv_cache_invalidate(uint64_t instructions, uint64_t tlb)
{
    uint64_t request = ETDIST_FIELD(instructions, 1, 1) | ETDIST_FIELD(tlb, 1, 0);
    return syscall(SYSCALL_CACHE_OPS_INVALIDATE, request, 0, 0);
}

ETDIST_INLINE int64_t cache_ops_priv_evict_l1(uint64_t use_tmask, uint64_t level)
{
    return syscall(SYSCALL_CACHE_OPS_EVICT_L1, use_tmask, level, 0);
}

ETDIST_INLINE int64_t cache_ops_priv_evict_whole_l1_l2(void)
{
    return syscall(SYSCALL_CACHE_OPS_EVICT_WHOLE_L1_L2, 0, 0, 0);
}
