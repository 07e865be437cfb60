/* Thread numbers, time and block copies, for kernels that use entryPoint.h.
 * A thread is a hart that has an entry point. Threads count from 0 across the launch's shires. */
#pragma once

#include <etsoc/common/utils.h>
#include <etsoc/isa/atomic.h>
#include <etsoc/isa/cacheops-umode.h>
#include <etsoc/isa/hart.h>
#include <etsoc/isa/io.h>
#include <etsoc/isa/tensors.h>
#include <system/abi.h>

namespace device_config {

struct Config {
    int32_t threadsPerCore;
    bool sameEntryPoint;

    template <typename Entry>
    constexpr Config(Entry *, decltype(nullptr)) : threadsPerCore(1), sameEntryPoint(false) {}
    template <typename Entry>
    constexpr Config(Entry *first, Entry *second) : threadsPerCore(2), sameEntryPoint(first == second) {}
};

extern "C" const Config etdist_entry_points;
static constexpr const Config &config = etdist_entry_points;

/* Alone in its line, so that reading it brings none of the kernel's data into a cache. */
alignas(CACHE_LINE_SIZE) __attribute__((section("persistentData"))) inline const kernel_environment_t *env_;

} // namespace device_config

ETDIST_INLINE uint64_t get_shire_mask() { return device_config::env_->shire_mask; }
ETDIST_INLINE uint64_t getKernelShireMask() { return get_shire_mask(); }
ETDIST_INLINE uint32_t getMinionBaseFrequency() { return device_config::env_->frequency; }

ETDIST_INLINE int get_num_threads()
{
    return __builtin_popcountll(get_shire_mask()) * SOC_MINIONS_PER_SHIRE * device_config::config.threadsPerCore;
}

ETDIST_INLINE int get_relative_thread_id(uint64_t shires = get_shire_mask())
{
    int hart = etdist_hart_rank(shires);
    return hart >= 0 && device_config::config.threadsPerCore == 1 ? hart / 2 : hart;
}

ETDIST_INLINE uint64_t cyclesToNs(uint64_t cycles) { return cycles * 1000 / getMinionBaseFrequency(); }
ETDIST_INLINE uint64_t cyclesToUs(uint64_t cycles) { return cycles / getMinionBaseFrequency(); }
ETDIST_INLINE uint64_t getTimestampNs() { return cyclesToNs(et_get_timestamp()); }
ETDIST_INLINE uint64_t getTimestampUs() { return cyclesToUs(et_get_timestamp()); }

ETDIST_INLINE uint8_t readByte(uint8_t *address) { return ioread8(uintptr_t(address)); }
ETDIST_INLINE void writeByte(uint8_t *address, uint8_t value) { iowrite8(uintptr_t(address), value); }

ETDIST_INLINE void evictCacheLine(uint64_t level, uint8_t *address)
{
    cache_ops_evict_va(0, level, uint64_t(address), 0, 0, 0);
}

ETDIST_INLINE int local_memcpy(void *target, const void *source, size_t size)
{
    et_memcpy(target, source, size);
    return 0;
}

/* The global forms go around L1 and L2, in whole 32-bit words. */
ETDIST_INLINE int global_memcpy(void *target, const void *source, size_t size)
{
    et_assert((uintptr_t(target) | uintptr_t(source) | size) % 4 == 0);
    for (size_t word = 0; word < size / 4; word++)
        atomic_store_global_32(static_cast<uint32_t *>(target) + word,
                               atomic_load_global_32(static_cast<const uint32_t *>(source) + word));
    return 0;
}

ETDIST_INLINE int global_memset(void *target, int pattern, size_t size)
{
    et_assert((uintptr_t(target) | size) % 4 == 0);
    for (size_t word = 0; word < size / 4; word++)
        atomic_store_global_32(static_cast<uint32_t *>(target) + word, uint32_t(pattern));
    return 0;
}
