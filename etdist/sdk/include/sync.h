/* Barriers for kernels that use entryPoint.h. They move no cached data.
 * Apart from the minion's, a barrier joins only threads that have the same entry point. */
#pragma once

#include <bitset>
#include "entryPoint.h"
#include <etdist/barrier.h>
#include "profiling.h"

namespace etdist {

/* Groups that overlap may be filling at the same time, so each size has its own counter. */
struct alignas(CACHE_LINE_SIZE) Arrivals {
    uint32_t of_group[2][SOC_MINIONS_PER_SHIRE][6]; /* lowest hart, first member, log2 of the size */

    ETDIST_TRANSPARENT uint32_t *counter(unsigned threads, uint32_t members)
    {
        unsigned size = unsigned(__builtin_popcount(members));
        return &of_group[__builtin_ctz(threads)][__builtin_ctz(members)][31 - __builtin_clz(2u * size - 1)];
    }
};
inline Arrivals arrived_shires, arrived_harts[SHIRE_MASTER];

ETDIST_INLINE unsigned peer_threads()
{
    return device_config::config.sameEntryPoint ? ETDIST_BOTH_HARTS : 1u << get_thread_id();
}

ETDIST_INLINE uint32_t own_minion() { return 1u << get_minion_id() % SOC_MINIONS_PER_SHIRE; }

ETDIST_INLINE void meet_minions(uint32_t minions, unsigned threads)
{
    uint32_t harts = uint32_t(__builtin_popcount(minions) * __builtin_popcount(threads));
    if (harts < 2)
        return;
    uint32_t *arrived = arrived_harts[get_shire_id()].counter(threads, minions);
    if (atomic_add_local_32(arrived, 1) + 1 == harts) {
        atomic_store_local_32(arrived, 0);
        FENCE
        etdist_release(SHIRE_OWN, threads, FCC_0, minions);
    }
    fcc_consume(FCC_0);
}

ETDIST_INLINE void meet_shires(uint64_t shires)
{
    unsigned threads = peer_threads();
    uint32_t *arrived = arrived_shires.counter(threads, uint32_t(shires));
    etdist_meet_shires(shires, threads, unsigned(__builtin_ctz(threads)), arrived);
}

} // namespace etdist

ETDIST_INLINE int get_minion_from_thread(int thread) { return thread / device_config::config.threadsPerCore; }
ETDIST_INLINE int get_shire_from_minion(int minion) { return minion / SOC_MINIONS_PER_SHIRE; }

ETDIST_INLINE int get_num_entrypoints()
{
    return device_config::config.sameEntryPoint ? 1 : device_config::config.threadsPerCore;
}

namespace hart {

enum class Scope { device, shire, minion };

template <Scope scope = Scope::device> ETDIST_INLINE void barrier()
{
    if (scope == Scope::device)
        etdist::meet_shires(get_shire_mask());
    else if (scope == Scope::shire)
        etdist::meet_minions(UINT32_MAX, etdist::peer_threads());
    else
        etdist::meet_minions(etdist::own_minion(), ETDIST_BOTH_HARTS);
}

/* Some minions of the caller's shire. */
template <Scope scope> ETDIST_INLINE void barrier(std::bitset<64> minions)
{
    static_assert(scope == Scope::shire, "a mask names minions of one shire");
    etdist::meet_minions(uint32_t(minions.to_ullong()), etdist::peer_threads());
}

/* A run of threads: whole shires, or a part of one. */
template <Scope scope = Scope::device> ETDIST_INLINE void barrier(size_t first_thread, size_t threads)
{
    if (threads < 2)
        return;
    int first = get_minion_from_thread(int(first_thread)), minions = get_minion_from_thread(int(threads));
    if (first % SOC_MINIONS_PER_SHIRE + minions <= SOC_MINIONS_PER_SHIRE) {
        uint64_t run = (1ULL << minions) - 1;
        return etdist::meet_minions(uint32_t(run << first % SOC_MINIONS_PER_SHIRE), etdist::peer_threads());
    }
    et_assert((first | minions) % SOC_MINIONS_PER_SHIRE == 0);
    uint64_t shires = 0, rest = get_shire_mask();
    for (int minion = 0; minion < first + minions; minion += SOC_MINIONS_PER_SHIRE, rest &= rest - 1)
        if (minion >= first)
            shires |= rest & -rest;
    etdist::meet_shires(shires);
}

} // namespace hart
