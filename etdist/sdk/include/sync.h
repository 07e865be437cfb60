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
alignas(CACHE_LINE_SIZE) inline uint32_t arrived_siblings[SHIRE_MASTER * SOC_MINIONS_PER_SHIRE];

ETDIST_INLINE unsigned peer_threads()
{
    return device_config::config.sameEntryPoint ? ETDIST_BOTH_HARTS : 1u << get_thread_id();
}

ETDIST_INLINE bool is_consecutive(uint64_t mask) { return (mask & (mask + (mask & -mask))) == 0; }

/* The harts that share a barrier use the arrival counter of the lowest of them. */
ETDIST_INLINE unsigned peer_barrier() { return unsigned(__builtin_ctz(peer_threads())); }

/* Takes no credits, so a kernel's own may be waiting. */
ETDIST_INLINE void meet_sibling()
{
    uint32_t *arrived = &arrived_siblings[get_minion_id()];
    FENCE
    uint32_t before = atomic_add_local_32(arrived, 1);
    while (before % 2 == 0 && atomic_load_local_32(arrived) == before + 1) {}
    FENCE
}

ETDIST_INLINE void meet_minions(uint32_t minions)
{
    unsigned threads = peer_threads();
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

ETDIST_INLINE void meet_shire()
{
    if (etdist_is_last_in_shire(peer_threads(), peer_barrier()))
        etdist_release(SHIRE_OWN, peer_threads(), FCC_0, UINT32_MAX);
    fcc_consume(FCC_0);
}

/* As in gp-sdk, a shire above these only meets with itself. */
ETDIST_INLINE void meet_shires(uint64_t shires)
{
    require(__builtin_popcountll(shires) > 1, "gp-sdk would hang: a device barrier needs two shires or more");
    require(!(shires & ~get_shire_mask()) && get_shire_id() >= unsigned(__builtin_ctzll(shires)),
            "gp-sdk would hang: a device barrier takes consecutive shires, which must all be in the launch");
    meet_shire();
    if (shires >> get_shire_id())
        etdist_meet_shires(shires, peer_threads(), peer_barrier(),
                           arrived_shires.counter(peer_threads(), uint32_t(shires)));
}

} // namespace etdist

ETDIST_INLINE int get_minion_from_thread(int thread)
{
    etdist::require(thread >= 0, "a thread's number cannot be negative");
    return thread / device_config::config.threadsPerCore;
}

ETDIST_INLINE int get_shire_from_minion(int minion)
{
    etdist::require(minion >= 0, "a minion's number cannot be negative");
    return minion / SOC_MINIONS_PER_SHIRE;
}

ETDIST_INLINE int get_num_entrypoints()
{
    return device_config::config.sameEntryPoint ? 1 : device_config::config.threadsPerCore;
}

namespace hart {

enum class Scope { device, shire, minion };

ETDIST_INLINE int get_physical_minion_id(int thread)
{
    return __builtin_ctzll(get_shire_mask()) * SOC_MINIONS_PER_SHIRE + get_minion_from_thread(thread);
}

/* The threads of whole shires. */
template <Scope scope> ETDIST_INLINE void barrier(size_t first_thread, size_t threads)
{
    static_assert(scope == Scope::device, "only a device barrier takes a run of threads");
    int first = get_physical_minion_id(int(first_thread));
    etdist::require(first % SOC_MINIONS_PER_SHIRE == 0 && threads % SOC_MINIONS_PER_SHIRE == 0,
                    "a device barrier takes whole shires");
    int first_shire = get_shire_from_minion(first);
    int shires = get_shire_from_minion(get_minion_from_thread(int(threads)));
    etdist::require(first_shire + shires <= SHIRE_MASTER, "a device barrier cannot go past shire 31");
    etdist::meet_shires(((1ULL << shires) - 1) << first_shire);
}

template <Scope scope = Scope::device> ETDIST_INLINE void barrier()
{
    if constexpr (scope == Scope::minion)
        etdist::meet_sibling();
    else if (scope == Scope::shire || __builtin_popcountll(get_shire_mask()) == 1)
        etdist::meet_shire();
    else
        barrier<Scope::device>(0, size_t(get_num_threads()));
}

/* Some minions of the caller's shire. */
template <Scope scope> ETDIST_INLINE void barrier(std::bitset<64> minions)
{
    static_assert(scope == Scope::shire, "a mask names minions of one shire");
    uint64_t mask = minions.to_ullong();
    etdist::require(mask <= UINT32_MAX && etdist::is_consecutive(mask),
                    "gp-sdk would hang: a barrier's mask must name consecutive minions, from 0 to 31");
    etdist::meet_minions(uint32_t(mask));
}

/* A run of threads: whole shires, or a part of one. */
ETDIST_INLINE void barrier(size_t first_thread, size_t threads)
{
    if (threads < 2)
        return;
    etdist::require(__builtin_popcountll(threads) == 1, "a barrier's count must be a power of two");
    etdist::require(first_thread % threads == 0, "a barrier's first thread must be a multiple of its count");
    int minions = get_minion_from_thread(int(threads));
    if (minions > SOC_MINIONS_PER_SHIRE)
        return barrier<Scope::device>(first_thread, threads);
    if (minions == SOC_MINIONS_PER_SHIRE)
        return etdist::meet_shire();
    int first = get_minion_from_thread(int(first_thread)) % SOC_MINIONS_PER_SHIRE;
    etdist::meet_minions(((1u << minions) - 1) << first);
}

} // namespace hart
