/* Collectives over a group. They keep the members' order, so `op` need only be associative.
 * Harts may name different groups, all of one size. */
#pragma once

#include <etdist/flow/port.h>

namespace flow {

enum class Via : uint32_t { owner, tree, ring };

namespace detail {

constexpr uint32_t levels(uint32_t members) { return members > 1 ? 32 - __builtin_clz(members - 1) : 0; }

inline uint32_t member_index(Group group)
{
    require(group.has_me(), "flow: only the group's members may take part in a collective\n");
    return group.my_index();
}

/* `op(a, b)` returns the merge, or else makes it in a. */
template <class T, class Op> void merge(T &a, const T &b, Op op)
{
    if constexpr (std::is_void_v<decltype(op(a, b))>)
        op(a, b);
    else
        a = op(a, b);
}

} // namespace detail

template <class T> class Reduction {
    Group group;
    Via via;
    Per per;
    detail::Mailboxes<T> port;

    /* How many send to the first of so many members. */
    uint32_t fan_in(uint32_t members) const
    {
        return via == Via::owner ? members - 1 : via == Via::tree ? detail::levels(members) : members > 1;
    }

    /* Slots for a large group at every hart would not fit, so a shire then has one for each sender. */
    bool shares_slots() const { return via == Via::owner && group.size > shire_count() + 1; }
    uint32_t slot_for(uint32_t nth) const { return shares_slots() ? group[nth + 1] >> uint32_t(per) : nth; }

public:
    Reduction(Chip &chip, Group group, Via via, Per per = Per::hart)
        : group(group), via(via), per(per),
          port(chip, shares_slots() ? hart_count() >> uint32_t(per) : fan_in(group.size), shares_slots() ? Per::shire : per)
    {
    }

    /* True for the first member, whose value is then the whole. The others go on at once,
     * so a large value flows as a pipeline if it is reduced in pieces. */
    template <class Op> bool reduce(T &value, Op op) const
    {
        uint32_t index = detail::member_index(group), rest = group.size - index;
        uint32_t step = via == Via::owner ? index : via == Via::tree ? index & -index : 1;
        uint32_t merged_here = !index || via == Via::ring ? rest : via == Via::owner ? 1 : step < rest ? step : rest;
        for (uint32_t nth = 0; nth < fan_in(merged_here); nth++)
            port.wait_at(slot_for(nth), [&](const T &part) { detail::merge(value, part, op); });
        if (index)
            port.emit(value, group[index - step], via == Via::owner ? slot_for(index - 1) : detail::levels(step));
        return !index;
    }
};

/* The group's first member in each shire is its relay there. The value goes down a tree of relays,
 * and the other members read it from their own shire's. */
template <class T> class Broadcast {
    static constexpr uint32_t FAN_OUT = 6; /* which reaches 32 shires in two hops */

    Group group;
    detail::Slots<T> values;
    detail::Slots<detail::Counter> announced, published, taken; /* all at a relay */
    uint32_t relays, place = 0, readers = 0; /* this hart's relay, and how many read its value */
    Rank source = 0;
    bool is_relay = false;
    uint64_t rounds = 0;

    /* The index of a relay in the group, or the group's size if there are not so many. */
    uint32_t index_of(uint32_t relay) const
    {
        if (relay >= relays)
            return group.size;
        if (!relay || group.stride > HARTS_PER_SHIRE)
            return relay;
        return detail::divide_up(relay * HARTS_PER_SHIRE - group.first % HARTS_PER_SHIRE, group.stride);
    }

    uint32_t relay_of(uint32_t index) const
    {
        return group.stride > HARTS_PER_SHIRE ? index : group[index] / HARTS_PER_SHIRE - group.first / HARTS_PER_SHIRE;
    }

    uint32_t first_child(uint32_t relay) const { return relay * FAN_OUT + 1 < relays ? relay * FAN_OUT + 1 : relays; }

public:
    Broadcast(Chip &chip, Group group, Per per = Per::hart)
        : group(group), values(chip, per), announced(chip, per), published(chip, per), taken(chip, per),
          relays(relay_of(group.size - 1) + 1)
    {
        if (!group.has_me())
            return;
        place = relay_of(group.my_index());
        is_relay = group[index_of(place)] == me();
        source = group[index_of(is_relay && place ? (place - 1) / FAN_OUT : place)];
        readers = index_of(place + 1) - index_of(place) - 1 + first_child(place + 1) - first_child(place);
    }

    /* Every member's `value` becomes the first member's. */
    void broadcast(T &value)
    {
        bool is_first = !detail::member_index(group);
        rounds++;
        if (!is_first) {
            (is_relay ? announced.at(me()) : published.at(source))->await(rounds);
            detail::copy_value(value, *values.at(source));
            detail::hand_over(*values.at(source));
            taken.at(source)->post(1);
        }
        if (is_relay && readers) {
            taken.at(me())->await((rounds - 1) * readers);
            detail::deliver(*values.at(me()), value);
            for (uint32_t child = first_child(place); child < first_child(place + 1); child++)
                announced.at(group[index_of(child)])->post(1);
            published.at(me())->post(1);
        }
    }
};

template <class T> class AllReduce {
    Reduction<T> up;
    Broadcast<T> down;

public:
    AllReduce(Chip &chip, Group group, Via via = Via::tree, Per per = Per::hart) : up(chip, group, via, per), down(chip, group, per) {}

    /* Every member's `value` becomes the merge of them all. */
    template <class Op> void all_reduce(T &value, Op op)
    {
        up.reduce(value, op);
        down.broadcast(value);
    }
};

template <class T> class Scan {
    Group group;
    detail::Mailboxes<T> port;

public:
    Scan(Chip &chip, Group group, Per per = Per::hart) : group(group), port(chip, detail::levels(group.size), per) {}

    /* The merge of all earlier members' values. `value` becomes that, merged with itself. */
    template <class Op> T scan(T &value, const T &identity, Op op) const
    {
        uint32_t index = detail::member_index(group);
        T before = identity;
        for (uint32_t level = 0, distance = 1; distance < group.size; level++, distance *= 2) {
            if (index + distance < group.size)
                port.emit(value, group[index + distance], level);
            if (index >= distance)
                port.wait_at(level, [&](const T &earlier) {
                    T with_before = earlier, with_value = earlier;
                    detail::merge(with_before, before, op);
                    detail::merge(with_value, value, op);
                    before = with_before, value = with_value;
                });
        }
        return before;
    }
};

} // namespace flow
