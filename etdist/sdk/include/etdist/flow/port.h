/* Values from senders that are known beforehand. Each of a receiver's slots has one fixed sender. */
#pragma once

#include <etdist/flow/slots.h>

namespace flow {

namespace detail {

/* A port whose senders have one receiver at a time. */
template <class T> class Mailboxes {
protected:
    Slots<T> values;
    Slots<Counter> senders; /* at the receiver: the rank plus one, or 0 if empty */
    Slots<Counter> unread;  /* at the sender */

    void await_readers_then_expect(uint32_t count, uint32_t slot) const
    {
        Counter *mine = unread.at(me(), slot);
        while (mine->read()) {}
        mine->set(count);
    }

    void send(const T &value, Rank to, uint32_t slot) const
    {
        deliver(*values.at(to, slot), value);
        senders.at(to, slot)->set(me() + 1);
    }

public:
    Mailboxes(Chip &chip, uint32_t slots, Per per) : values(chip, per, slots), senders(chip, per, slots), unread(chip, per, slots) {}

    void emit(const T &value, Rank to, uint32_t slot) const
    {
        await_readers_then_expect(1, slot);
        send(value, to, slot);
    }

    template <class Use> void wait_at(uint32_t slot, Use use) const
    {
        Counter *sender = senders.at(me(), slot);
        const T *value = values.at(me(), slot);
        uint64_t mark;
        while (!(mark = sender->read())) {}
        use(*value);
        sender->set(0);
        hand_over(*value);
        unread.at(mark - 1, slot)->post(-1);
    }
};

} // namespace detail

/* A value for all the first harts of a shire, or all its second harts, is written only once. One
 * notice tells all 32 of them where to read it. */
template <class T> class Port : detail::Mailboxes<T> {
    using Mailboxes = detail::Mailboxes<T>;
    static constexpr uint32_t MINIONS = HARTS_PER_SHIRE / 2;

    struct Notice {
        uint32_t unread_minions; /* a bit for each */
        uint16_t sender, holder;
    };

    detail::Slots<detail::Counter> notices[2]; /* for first harts, and for second ones */

    detail::Counter *notice_for(Rank hart, uint32_t slot) const { return notices[hart % 2].at(hart, slot); }

public:
    /* With Per::minion or Per::shire, only one hart of each may use the port. */
    explicit Port(Chip &chip, uint32_t slots = 1, Per per = Per::hart)
        : Mailboxes(chip, slots, per), notices{{chip, Per::shire, slots}, {chip, Per::shire, slots}}
    {
    }

    /* Waits only until the caller's last value for this slot number has been consumed. */
    void emit(const T &value, Group to, uint32_t slot = 0) const
    {
        this->await_readers_then_expect(to.size, slot);
        uint32_t per_shire = to.stride == 1 ? HARTS_PER_SHIRE : MINIONS, holder = -1;
        for (uint32_t i = 0; i < to.size;) {
            Rank next = to[i];
            if (to.stride > 2 || next % HARTS_PER_SHIRE >= to.stride || to.size - i < per_shire) {
                this->send(value, to[i++], slot);
                continue;
            }
            if (holder == uint32_t(-1))
                detail::deliver(*this->values.at(holder = next, slot), value);
            uint64_t notice = __builtin_bit_cast(uint64_t, Notice{UINT32_MAX, uint16_t(me()), uint16_t(holder)});
            notice_for(next, slot)->set(notice);
            if (to.stride == 1)
                notice_for(next + 1, slot)->set(notice);
            i += per_shire;
        }
    }

    /* Waits for one slot's value, and lends it to `use`. */
    template <class Use> void wait_at(uint32_t slot, Use use) const
    {
        const detail::Counter *own = this->senders.at(me(), slot);
        detail::Counter *shared = notice_for(me(), slot);
        uint64_t my_bit = 1ULL << me() / 2 % MINIONS, mark, word;
        do {
            asm volatile("amoorg.d %0, zero, (%2)\n amoorg.d %1, zero, (%3)" : "=&r"(mark), "=&r"(word) : "r"(own), "r"(shared) : "memory");
        } while (!(mark | (word & my_bit)));
        if (mark)
            return Mailboxes::wait_at(slot, use);
        Notice notice = __builtin_bit_cast(Notice, word);
        const T &value = *this->values.at(notice.holder, slot);
        use(value);
        detail::hand_over(value);
        if (uint32_t(shared->add(-my_bit)) == my_bit)
            this->unread.at(notice.sender, slot)->post(-uint64_t{MINIONS});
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
