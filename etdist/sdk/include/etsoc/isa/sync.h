/* Locks, flags and barriers built on atomics. Local ones work within a shire, global ones across
 * the chip. None of them moves the data that it guards out of a cache. */
#pragma once

#include <etsoc/isa/atomic.h>
#include <etsoc/isa/hart.h>
#include <etsoc/isa/utils.h>

typedef CACHE_STRUCT({ uint32_t flag; }) spinlock_t;
typedef CACHE_STRUCT({ uint32_t flag; }) local_fcc_flag_t;
typedef CACHE_STRUCT({ uint32_t flag; }) global_fcc_flag_t;
typedef CACHE_STRUCT({ uint32_t in, out; }) local_fcc_barrier_t;

typedef struct fcc_sync_cb_ {
    uint8_t fcc_id;
    global_fcc_flag_t fcc_flag;
} fcc_sync_cb_t;

/* A flag wakes one hart of the notifier's shire. The notifier keeps sending credits until the
 * waiter has cleared the flag, so spare credits may be left over. */
#define ETDIST_DEFINE_SYNC(scope)                                                                   \
    ETDIST_INLINE void init_##scope##_spinlock(spinlock_t *lock, bool held)                         \
    {                                                                                               \
        atomic_store_##scope##_32(&lock->flag, held);                                               \
    }                                                                                               \
    ETDIST_INLINE void acquire_##scope##_spinlock(spinlock_t *lock)                                 \
    {                                                                                               \
        for (uint32_t was_held = true; was_held; riscv_fence())                                     \
            was_held = atomic_exchange_##scope##_32(&lock->flag, true);                             \
    }                                                                                               \
    ETDIST_INLINE void release_##scope##_spinlock(spinlock_t *lock)                                 \
    {                                                                                               \
        init_##scope##_spinlock(lock, false);                                                       \
        riscv_fence();                                                                              \
    }                                                                                               \
    ETDIST_INLINE void scope##_fcc_flag_init(scope##_fcc_flag_t *flag)                              \
    {                                                                                               \
        atomic_store_##scope##_32(&flag->flag, false);                                              \
    }                                                                                               \
    ETDIST_INLINE void scope##_fcc_wait(fcc_t counter, scope##_fcc_flag_t *flag)                    \
    {                                                                                               \
        for (uint32_t raised = false; !raised; raised = atomic_exchange_##scope##_32(&flag->flag, false)) \
            wait_fcc(counter);                                                                      \
    }                                                                                               \
    ETDIST_INLINE void scope##_fcc_notify(fcc_t counter, scope##_fcc_flag_t *flag, uint32_t minion, \
                                          uint32_t thread)                                          \
    {                                                                                               \
        atomic_store_##scope##_32(&flag->flag, true);                                               \
        riscv_fence();                                                                              \
        for (uint32_t raised = true; raised; raised = atomic_load_##scope##_32(&flag->flag)) {      \
            fcc_send(SHIRE_OWN, thread, counter, 1ULL << minion);                                  \
            riscv_fence();                                                                          \
        }                                                                                           \
    }                                                                                               \
    ETDIST_INLINE void scope##_fcc_flag_wait(scope##_fcc_flag_t *flag) { scope##_fcc_wait(FCC_0, flag); } \
    ETDIST_INLINE void scope##_fcc_flag_notify(scope##_fcc_flag_t *flag, uint32_t minion, uint32_t thread) \
    {                                                                                               \
        scope##_fcc_notify(FCC_0, flag, minion, thread);                                            \
    }

ETDIST_DEFINE_SYNC(local)
ETDIST_DEFINE_SYNC(global)

ETDIST_INLINE void global_fcc_init(global_fcc_flag_t *flag) { global_fcc_flag_init(flag); }

/* Sends a single credit, and does not wait for the waiter. */
ETDIST_INLINE void local_fcc_flag_notify_no_ack(local_fcc_flag_t *flag, uint32_t minion, uint32_t thread)
{
    atomic_store_local_32(&flag->flag, true);
    riscv_fence();
    fcc_send(SHIRE_OWN, thread, FCC_0, 1ULL << minion);
}

ETDIST_INLINE void local_spinwait_set(spinlock_t *lock, uint32_t value)
{
    atomic_store_local_32(&lock->flag, value);
    riscv_fence();
}

/* Whether the value appeared within that many polls. Zero polls means no limit. */
ETDIST_INLINE bool local_spinwait_wait(const spinlock_t *lock, uint32_t value, uint64_t polls)
{
    for (uint64_t poll = 0; !polls || poll < polls; poll++) {
        if (atomic_load_local_32(&lock->flag) == value)
            return true;
        riscv_fence();
    }
    return false;
}

ETDIST_INLINE void local_fcc_barrier_init(local_fcc_barrier_t *barrier)
{
    atomic_store_local_64((volatile uint64_t *)barrier, 0);
}

/* Good for one use after each init. Returns true to the last arrival. May leave spare credits. */
ETDIST_INLINE bool local_fcc_barrier(local_fcc_barrier_t *barrier, uint32_t harts, uint32_t minions)
{
    bool is_last = atomic_add_local_32(&barrier->in, 1) + 1 == harts;
    if (is_last) {
        for (; atomic_load_local_32(&barrier->out) + 1 != harts; riscv_fence())
            for (uint32_t thread = THREAD_0; thread <= THREAD_1; thread++)
                fcc_send(SHIRE_OWN, thread, FCC_0, minions);
    } else {
        for (uint32_t arrived = 0; arrived != harts; arrived = atomic_load_local_32(&barrier->in))
            wait_fcc(FCC_0);
    }
    atomic_add_local_32(&barrier->out, 1);
    while (!is_last && atomic_load_local_32(&barrier->out) != harts)
        riscv_fence();
    return is_last;
}
