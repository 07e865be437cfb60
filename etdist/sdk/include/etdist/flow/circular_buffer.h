/* A queue of slots from a group of producers to a group of consumers, in the first producer's
 * scratchpad. Every producer pushes each slot, having filled its part, and every consumer pops it. */
#pragma once

#include <etdist/flow/slots.h>

namespace flow {

template <class T> class CircularBuffer {
    detail::Slots<T> values;
    /* For each slot, or a hart that is far ahead would make up for one that is behind. */
    detail::Slots<detail::Counter> pushes, pops;
    detail::Slots<detail::Counter> users; /* which buffer's pushes, and pops, an instance counts */
    Group producers, consumers;
    uint32_t capacity;

    struct Cursor {
        uint64_t lap = 0;
        uint32_t slot = 0;
        bool is_held = false;
    } back, front;

    T &take(Cursor &cursor, const detail::Slots<detail::Counter> &signals, uint64_t due) const
    {
        if (!cursor.lap && !cursor.slot) {
            uint64_t ours = (producers.first + 1ULL) << 32 | consumers.first;
            uint64_t theirs = users.at(me(), &signals == &pops)->exchange(ours);
            detail::require(!theirs || theirs == ours, "flow: two buffers share a place; add Per::minion or Per::hart\n");
        }
        signals.at(me(), cursor.slot)->await(due);
        cursor.is_held = true;
        return *values.at(producers.first, cursor.slot);
    }

    void give(Cursor &cursor, const detail::Slots<detail::Counter> &signals, Group to) const
    {
        detail::require(cursor.is_held, "flow: push() needs a reserve() before it, and pop() a wait()\n");
        tile_barrier();
        if constexpr (!detail::ARE_TILES<T>)
            detail::hand_over(*values.at(producers.first, cursor.slot));
        signals.post(to, cursor.slot);
        cursor = cursor.slot + 1 < capacity ? Cursor{cursor.lap, cursor.slot + 1} : Cursor{cursor.lap + 1};
    }

public:
    /* Harts may name different groups, to make one buffer for each shire, minion or hart. */
    CircularBuffer(Chip &chip, uint32_t capacity, Group producers, Group consumers, Per per = Per::shire)
        : values(chip, per, capacity), pushes(chip, per, capacity), pops(chip, per, capacity), users(chip, per, 2),
          producers(producers), consumers(consumers), capacity(capacity)
    {
        detail::require(capacity, "flow: a circular buffer needs at least one slot\n");
    }

    /* The buffer that other harts named in this declaration, for a hart in the middle of a chain. */
    CircularBuffer between(Group its_producers, Group its_consumers) const
    {
        CircularBuffer other = *this;
        other.producers = its_producers, other.consumers = its_consumers, other.back = other.front = {};
        return other;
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
