/* Values from senders that are known beforehand. Each of a receiver's slots has one fixed sender. */
#pragma once

#include <etdist/flow/slots.h>

namespace flow {

template <class T> class Port {
    detail::Slots<T> values;
    detail::Slots<detail::Counter> senders; /* at the receiver: the rank plus one, or 0 if empty */
    detail::Slots<detail::Counter> unread;  /* at the sender */

public:
    /* With Per::minion or Per::shire, only one hart of each may use the port. */
    explicit Port(Chip &chip, uint32_t slots = 1, Per per = Per::hart)
        : values(chip, per, slots), senders(chip, per, slots), unread(chip, per, slots)
    {
    }

    /* Waits only until the caller's last value for this slot number has been consumed. */
    void emit(const T &value, Group to, uint32_t slot = 0) const
    {
        detail::Counter *mine = unread.at(me(), slot);
        while (mine->read()) {}
        mine->set(to.size);
        for (uint32_t i = 0; i < to.size; i++) {
            detail::deliver(*values.at(to[i], slot), value);
            senders.at(to[i], slot)->set(me() + 1);
        }
    }

    /* Waits for one slot's value, and lends it to `use`. */
    template <class Use> void wait_at(uint32_t slot, Use use) const
    {
        detail::Counter *sender = senders.at(me(), slot);
        const T *value = values.at(me(), slot);
        uint64_t mark;
        while (!(mark = sender->read())) {}
        use(*value);
        sender->set(0);
        detail::hand_over(*value);
        unread.at(mark - 1, slot)->post(-1);
    }

    /* The values of the first `count` slots, in that order whichever lands first. */
    template <class Use> void wait(uint32_t count, Use use) const
    {
        for (uint32_t slot = 0; slot < count; slot++)
            wait_at(slot, use);
    }

    T wait() const
    {
        T result;
        wait_at(0, [&](const T &value) { result = value; });
        return result;
    }
};

} // namespace flow
