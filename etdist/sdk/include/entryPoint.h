/* C++ kernels that name an entry point for each hart of a minion, as with the vendor's gp-sdk.
 * Their globals start afresh at every launch, unless they are in the section "persistentData". */
#pragma once

#include "CommonCode.h"
#include <cstdint>

using KernelEntryPointFuncPtr = int (*)(void *);

extern "C" char _data_start[], _data_end[], _data_ro_copy_start[], _bss_start[], _bss_end[];

namespace etdist {

alignas(CACHE_LINE_SIZE) __attribute__((section("persistentData"))) inline bool has_launched;

ETDIST_INLINE bool has_thread_0(uint64_t shires)
{
    return device_config::config.threadsPerCore == 2 || shires >> 2 * __builtin_ctzll(shires) & 1;
}

/* Runs before the kernel's own constructors, on the same one hart. */
ETDIST_INLINE void begin_launch(const kernel_environment_t *environment)
{
    /* The linker script makes room for the copy of .data only if something refers to this. */
    __asm__ volatile("" : : "r"(&device_config::etdist_entry_points));
    size_t data_size = size_t(_data_end - _data_start), bss_size = size_t(_bss_end - _bss_start);
    require(data_size + bss_size == 0 || has_thread_0(environment->shire_mask),
            "gp-sdk would hang: thread 0 sets up the globals, and these shires have none. Launch from shire 0");
    if (has_launched) {
        et_memcpy(_data_start, _data_ro_copy_start, data_size);
        et_memset(_bss_start, 0, bss_size);
    } else {
        et_memcpy(_data_ro_copy_start, _data_start, data_size);
    }
    has_launched = true;
    device_config::env_ = environment;
    /* A constructor's atomics would go around these stores. */
    FENCE
    cache_ops_priv_evict_whole_l1_l2();
}

} // namespace etdist

/* The second may be the first again, or nullptr to leave hart 1 of each minion idle. */
#define DECLARE_KERNEL_ENTRY_POINTS(first, second)                                          \
    extern "C" const device_config::Config etdist_entry_points(first, second);              \
    __attribute__((used, section(".init_array.0"))) static auto *etdist_begin_launch =      \
        etdist::begin_launch;                                                               \
    extern "C" int64_t entry_point(void *etdist_arguments)                                  \
    {                                                                                       \
        auto *etdist_entry = get_thread_id() ? KernelEntryPointFuncPtr(second)              \
                                             : KernelEntryPointFuncPtr(first);              \
        return etdist_entry ? etdist_entry(etdist_arguments) : 0;                           \
    }
