/* One header for C kernels: the whole SDK, and the short names that tutorials and ggml use.
 * Barriers and semaphores move no cached data. Barriers return 1 to the last arrival. */
#pragma once

#include <etdist/barrier.h>
#include <etsoc/common/utils.h>
#include <etsoc/isa/barriers.h>
#include <etsoc/isa/cacheops.h>
#include <etsoc/isa/hart.h>
#include <etsoc/isa/tensors.h>
#include <system/abi.h>

#define NUM_HARTS_PER_MINION 2
#define ET_CACHE_LINE_SIZE_BYTES CACHE_LINE_SIZE

/* Harts count from 0 across the shires of the mask, which is in the kernel's environment.
 * ggml's function of this name leaves a gap in the numbers where the mask has one. */
ETDIST_INLINE int get_relative_thread_id(uint64_t shires) { return etdist_hart_rank(shires); }
ETDIST_INLINE int get_num_threads(uint64_t shires) { return 64 * __builtin_popcountll(shires); }

/* A minion's barrier and semaphore share credit counter 0, so they must not be in use together.
 * The first minion's barrier shares its arrival counter with the wider ones in the same way. */
typedef enum { ET_BARRIER_MINION, ET_BARRIER_SHIRE, ET_BARRIER_GLOBAL } et_barrier_scope_t;

__attribute__((weak, aligned(CACHE_LINE_SIZE))) uint32_t etdist_arrived_shires[CACHE_LINE_SIZE / 4];

/* Every hart of the shires in this mask. */
ETDIST_INLINE uint64_t et_barrier_shires(uint64_t shires)
{
    return etdist_meet_shires(shires, ETDIST_BOTH_HARTS, 0, etdist_arrived_shires);
}

__attribute__((weak, aligned(CACHE_LINE_SIZE))) uint32_t etdist_present_shires[CACHE_LINE_SIZE / 4];

/* Every hart of so many shires, whichever they are. */
ETDIST_INLINE uint64_t et_barrier_global(uint64_t count)
{
    uint32_t own = 1u << get_shire_id(), present = 0;
    if (etdist_is_last_in_shire(ETDIST_BOTH_HARTS, 0))
        present = atomic_or_global_32(etdist_present_shires, own) | own;
    bool is_last = present && (uint64_t)__builtin_popcount(present) == count;
    if (is_last) {
        atomic_store_global_32(etdist_present_shires, 0);
        FENCE
        etdist_release_shires(present, ETDIST_BOTH_HARTS, FCC_1);
    }
    fcc_consume(FCC_1);
    return is_last;
}

/* ET_BARRIER_GLOBAL means all 32 shires. */
ETDIST_INLINE uint64_t et_barrier(et_barrier_scope_t scope)
{
    uint32_t minion = get_minion_id() % SOC_MINIONS_PER_SHIRE;
    if (scope == ET_BARRIER_MINION)
        return shire_barrier(minion, FCC_0, 2, 1u << minion, 1u << minion);
    if (scope == ET_BARRIER_SHIRE)
        return shire_barrier(0, FCC_1, 64, UINT32_MAX, UINT32_MAX);
    return et_barrier_global(32);
}

/* Between the two harts of a minion: each posts to the other. */
ETDIST_INLINE void et_sem_post(et_barrier_scope_t scope)
{
    et_assert(scope == ET_BARRIER_MINION);
    fcc_send(SHIRE_OWN, !get_thread_id(), FCC_0, 1u << get_minion_id() % SOC_MINIONS_PER_SHIRE);
}

/* Takes what the minion's other hart posted, waiting for it if need be. */
ETDIST_INLINE void et_sem_wait(et_barrier_scope_t scope)
{
    et_assert(scope == ET_BARRIER_MINION);
    fcc_consume(FCC_0);
}

#define ETDIST_DEFINE_LINES_OP(name, operation, level)                                     \
    ETDIST_INLINE void name(const volatile void *start, uint64_t lines, uint64_t stride)   \
    {                                                                                      \
        operation(0, level, (uint64_t)start, lines - 1, stride, 0);                        \
    }

/* From 1 to 16 lines, `stride` bytes apart. FENCE before, and WAIT_CACHEOPS after. */
ETDIST_DEFINE_LINES_OP(flush_to_l2, flush_va, to_L2)
ETDIST_DEFINE_LINES_OP(evict_to_l2, evict_va, to_L2)
ETDIST_DEFINE_LINES_OP(evict_past_l2, evict_va, to_L3)
ETDIST_DEFINE_LINES_OP(l2_prefetch, prefetch_va, to_L2)

/* Exactly the lines that hold these bytes. */
ETDIST_INLINE void evict_region_past_l2(const volatile void *start, size_t size)
{
    if (start && size)
        evict(to_L3, start, size - 1);
}

#define L2SCP_BASE 0x80000000ULL
#define L2SCP_SHIRE_LOCAL 0x7FULL

/* An address in one shire's L2 scratchpad. */
ETDIST_INLINE void *et_shire_l2scp(uint64_t shire, uint64_t offset)
{
    return (void *)(L2SCP_BASE | ETDIST_FIELD(shire, 7, 23) | ETDIST_FIELD(offset, 23, 0));
}

/* An address in the caller's own L2 scratchpad. */
ETDIST_INLINE void *et_shire_l2scp_local(uint64_t offset) { return et_shire_l2scp(L2SCP_SHIRE_LOCAL, offset); }

/* An address in the space that is striped across all L2 scratchpads. */
ETDIST_INLINE void *et_global_l2scp(uint64_t offset)
{
    return (void *)(L2SCP_BASE | 1 << 30 | ETDIST_FIELD(offset, 30, 0));
}

/* Turns on the L1 scratchpad, which the tensor unit needs. For hart 0 of a minion. */
ETDIST_INLINE void setup_cache_scp(void)
{
    FENCE
    ucache_control(true, 0, 0);
    WAIT_CACHEOPS
}

#define CLEAR_TENSOR_ERROR tensorerror_write(0);

enum { TENSOR_FMA_OP_FP32, TENSOR_FMA_OP_FP16, TENSOR_FMA_OP_INT8 = 3 };
enum { TENSOR_LOAD_PLAIN, TENSOR_LOAD_INTERLEAVE8, TENSOR_LOAD_INTERLEAVE16 };
enum { TENSOR_LOAD_TRANSPOSE8 = 5, TENSOR_LOAD_TRANSPOSE16, TENSOR_LOAD_TRANSPOSE32 };
