/* Values from senders that depend on the data: a ring at each hart, filled in ticket order. */
#pragma once

#include <etdist/flow/slots.h>

namespace flow {

template <class T> class Inbox {
    detail::Slots<T> values;
    detail::Slots<detail::Counter> stamps; /* a slot's latest ticket, plus one */
    detail::Slots<detail::Counter> issued, consumed;
    uint32_t capacity;
    uint64_t next = 0;

public:
    struct Ticket {
        uint64_t number : 48, to : 16;
    };

    Inbox(Chip &chip, uint32_t capacity)
        : values(chip, Per::hart, capacity), stamps(chip, Per::hart, capacity), issued(chip, Per::hart),
          consumed(chip, Per::hart), capacity(capacity)
    {
        detail::require(capacity, "flow: an inbox needs at least one slot\n");
    }

    /* A place in the receiver's queue. The receiver gets nothing later until it has been used. */
    Ticket claim(Rank to) const { return {issued.at(to)->add(1), to}; }

    detail::Condition room_for(Ticket ticket) const
    {
        uint64_t number = ticket.number;
        if (number < capacity)
            return {consumed.at(me()), 0}; /* which holds, and needs no trip over the mesh */
        return {consumed.at(ticket.to), number + 1 - capacity};
    }

    detail::Condition mail() const { return {stamps.at(me(), next % capacity), next + 1}; }

    /* Waits while the inbox is full. Harts that emit to each other could all wait here, so they
     * must claim(), and take their own mail until there is room to fill(). */
    void emit(const T &value, Rank to) const
    {
        Ticket ticket = claim(to);
        room_for(ticket).await();
        fill(value, ticket);
    }

    void fill(const T &value, Ticket ticket) const
    {
        uint32_t slot = ticket.number % capacity;
        detail::deliver(*values.at(ticket.to, slot), value);
        stamps.at(ticket.to, slot)->set(uint64_t{ticket.number} + 1);
    }

    /* Waits while the inbox is empty, and lends the oldest value to `use`. */
    template <class Use> void wait(Use use)
    {
        mail().await();
        const T &value = *values.at(me(), next++ % capacity);
        use(value);
        detail::hand_over(value);
        consumed.at(me())->set(next);
    }

    T wait()
    {
        T result;
        wait([&](const T &value) { result = value; });
        return result;
    }
};

} // namespace flow
