/* Thread numbers, time and block copies, for kernels that use entryPoint.h.
 * A thread is a hart that has an entry point. */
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

namespace etdist {

/* Fails the launch where gp-sdk would abort or hang. */
ETDIST_INLINE void require(bool holds, const char *need)
{
    if (!holds) {
        et_printf("%s\n", need);
        et_abort();
    }
}

} // namespace etdist

ETDIST_INLINE uint64_t get_shire_mask() { return device_config::env_->shire_mask; }
ETDIST_INLINE uint64_t getKernelShireMask() { return get_shire_mask(); }
ETDIST_INLINE uint32_t getMinionBaseFrequency() { return device_config::env_->frequency; }

ETDIST_INLINE int get_num_threads()
{
    return __builtin_popcountll(get_shire_mask()) * SOC_MINIONS_PER_SHIRE * device_config::config.threadsPerCore;
}

/* As in gp-sdk, this subtracts the number of the first shire's first hart. So a gap in the mask
 * leaves one in the numbers, and with one thread a minion they start below 0 unless shire 0 runs. */
ETDIST_INLINE int get_relative_thread_id(uint64_t shires = get_shire_mask())
{
    int hart = int(get_hart_id()), first_hart = 64 * __builtin_ctzll(shires);
    if (hart < first_hart)
        return -1;
    return (device_config::config.threadsPerCore == 1 ? hart / 2 : hart) - first_hart;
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

namespace etdist {

enum { VECTOR_BYTES = 32 };

ETDIST_INLINE bool is_vector_aligned(const void *address) { return uintptr_t(address) % VECTOR_BYTES == 0; }

} // namespace etdist

/* As in gp-sdk, these three work in whole vectors, and leave all of m0 on. A copy's size is rounded
 * up, and a fill's is rounded down. The global ones go around L1 and L2. */

#define ETDIST_COPY_VECTORS(load, store, target, source, size)                                  \
    mask_set(0, 0xFF);                                                                          \
    for (size_t done = 0; done < (size); done += etdist::VECTOR_BYTES)                          \
        __asm__ volatile(load " ft0, (%0); " store " ft0, (%1)"                                 \
                         :                                                                      \
                         : "r"(uintptr_t(source) + done), "r"(uintptr_t(target) + done)         \
                         : "ft0", "memory")

/* Exact if the size is under a vector, or an address is not aligned to one. */
ETDIST_INLINE int local_memcpy(void *target, const void *source, size_t size)
{
    if (size < etdist::VECTOR_BYTES || !etdist::is_vector_aligned(target) || !etdist::is_vector_aligned(source)) {
        et_memcpy(target, source, size);
        return 0;
    }
    ETDIST_COPY_VECTORS("flw.ps", "fsw.ps", target, source, size);
    return 0;
}

ETDIST_INLINE int global_memcpy(void *target, const void *source, size_t size)
{
    etdist::require(etdist::is_vector_aligned(target) && etdist::is_vector_aligned(source),
                    "global_memcpy needs addresses that are multiples of 32");
    etdist::require(size == 0 || size >= etdist::VECTOR_BYTES, "global_memcpy needs 32 bytes or more");
    ETDIST_COPY_VECTORS("flwg.ps", "fswg.ps", target, source, size);
    return 0;
}

/* `pattern` is a 32-bit word. */
ETDIST_INLINE int global_memset(void *target, int pattern, size_t size)
{
    etdist::require(etdist::is_vector_aligned(target), "global_memset needs an address that is a multiple of 32");
    uint8_t *next = static_cast<uint8_t *>(target), *end = next + size;
    mask_set(0, 0xFF);
    for (; end - next >= etdist::VECTOR_BYTES; next += etdist::VECTOR_BYTES)
        __asm__ volatile("fbcx.ps ft0, %0; fswg.ps ft0, (%1)" : : "r"(pattern), "r"(next) : "ft0", "memory");
    /* gp-sdk writes the odd bytes back unchanged and evicts their line, which can undo other stores. */
    for (uint8_t *odd = next; odd != end; odd++)
        writeByte(odd, readByte(odd));
    evictCacheLine(to_Mem, next);
    return 0;
}
