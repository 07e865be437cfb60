/* A queue of slots from a group of producers to a group of consumers, in the first producer's
 * scratchpad. Every producer pushes each slot, having filled its part, and every consumer pops it. */
#pragma once

#include <etdist/flow/slots.h>
#include <etdist/flow/tiles.h>

namespace flow {

template <class T> class CircularBuffer {
    detail::Slots<T> values;
    /* For each slot, or a hart that is far ahead would make up for one that is behind. */
    detail::Slots<detail::Counter> pushes, pops;
    Group producers, consumers;
    uint32_t capacity;

    struct Cursor {
        uint64_t lap = 0;
        uint32_t slot = 0;
        bool is_held = false;
    } back, front;

    T &take(Cursor &cursor, const detail::Slots<detail::Counter> &signals, uint64_t due) const
    {
        signals.at(me(), cursor.slot)->await(due);
        cursor.is_held = true;
        return *values.at(producers.first, cursor.slot);
    }

    void give(Cursor &cursor, const detail::Slots<detail::Counter> &signals, Group to) const
    {
        detail::require(cursor.is_held, "flow: push() needs a reserve() before it, and pop() a wait()\n");
        tile_barrier();
        if constexpr (!std::is_same_v<std::remove_all_extents_t<T>, Tile>)
            detail::hand_over(values.at(producers.first, cursor.slot), sizeof(T));
        signals.post(to, cursor.slot);
        cursor = cursor.slot + 1 < capacity ? Cursor{cursor.lap, cursor.slot + 1} : Cursor{cursor.lap + 1};
    }

public:
    /* Harts may name different groups, to make one buffer for each shire, minion or hart. */
    CircularBuffer(Chip &chip, uint32_t capacity, Group producers, Group consumers, Per per = Per::shire)
        : values(chip, per, capacity), pushes(chip, per, capacity), pops(chip, per, capacity),
          producers(producers), consumers(consumers), capacity(capacity)
    {
    }

    /* Waits while the buffer is full. */
    T &reserve()
    {
        detail::require(producers.has_me(), "flow: only a producer may reserve()\n");
        return take(back, pops, back.lap * consumers.size);
    }

    /* Waits while the buffer is empty. */
    const T &wait()
    {
        detail::require(consumers.has_me(), "flow: only a consumer may wait()\n");
        return take(front, pushes, (front.lap + 1) * producers.size);
    }

    /* Both include a tile_barrier(). */
    void push() { give(back, pushes, consumers); }
    void pop() { give(front, pops, producers); }
};

} // namespace flow
