/* Reduce and scan over a group. Both keep the members' order, so `op` need only be associative.
 * Harts may name different groups, all of one size. */
#pragma once

#include <etdist/flow/port.h>

namespace flow {

enum class Via : uint32_t { owner, tree, ring };

namespace detail {

constexpr uint32_t levels(uint32_t members) { return members > 1 ? 32 - __builtin_clz(members - 1) : 0; }

inline uint32_t member_index(Group group)
{
    require(group.has_me(), "flow: only the group's members may reduce or scan\n");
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
    Port<T> port;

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

template <class T> class Scan {
    Group group;
    Port<T> port;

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
