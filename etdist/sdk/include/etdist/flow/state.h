/* Arrays that have a place. The objects are small handles, which threads take by value. */
#pragma once

#include <etdist/flow/layout.h>
#include <etdist/flow/slots.h>

namespace flow {

/* Mutable. Each item belongs to one hart, and no other touches it. */
template <class T> class Home {
    detail::Spread spread;
    uint32_t offset;

    uint64_t bytes_each() const { return detail::whole_lines(spread.each * sizeof(T)); }

public:
    /* The items start as copies of `initial`'s, or else as T{}. */
    Home(Chip &chip, uint32_t count, Layout layout, const T *initial = nullptr)
        : spread(count, hart_count(), layout), offset(chip.allocate(bytes_each() * HARTS_PER_SHIRE))
    {
        for_mine([&](uint32_t index, T &item) {
            initial ? detail::copy_value(item, initial[index]) : detail::clear_value(item);
        });
    }

    Rank place_of(uint32_t index) const { return spread.owner(index); }

    /* For the owner's use. */
    T *address_of(uint32_t index) const
    {
        Rank owner = place_of(index);
        uint32_t start = offset + owner % HARTS_PER_SHIRE * bytes_each();
        return detail::in_scratchpad<T>(owner / HARTS_PER_SHIRE, start) + spread.position(index);
    }

    T &operator[](uint32_t index) const
    {
        detail::require(place_of(index) == me(), "flow: item %u has its home elsewhere; go there with at()\n", index);
        return *address_of(index);
    }

    template <class Use> void for_mine(Use use) const
    {
        for (uint32_t position = 0, index; (index = spread.item(me(), position)) < spread.count; position++)
            use(index, *address_of(index));
    }

    /* Every hart writes out its own items. Global stores, as neighbours share cache lines. */
    void save(T *to) const
    {
        using Word [[gnu::may_alias]] = uint32_t;
        for_mine([&](uint32_t index, const T &item) {
            if constexpr (detail::ARE_TILES<T>)
                detail::copy_value(to[index], item);
            else if constexpr (alignof(T) % 4 == 0)
                for (uint32_t word = 0; word < sizeof(T) / 4; word++)
                    atomic_store_global_32((uint32_t *)(to + index) + word, ((const Word *)&item)[word]);
            else
                for (uint32_t byte = 0; byte < sizeof(T); byte++)
                    atomic_store_global_8((uint8_t *)(to + index) + byte, ((const uint8_t *)&item)[byte]);
        });
    }
};

/* Read-only. The shires form teams, each with a whole copy, and any hart reads its shire's items. */
template <class T> class Copies {
    detail::Spread spread;
    uint32_t offset;

    static uint32_t team_size(uint32_t copies)
    {
        detail::require(copies, "flow: there must be at least one copy\n");
        return copies < shire_count() ? shire_count() / copies : 1;
    }

    uint32_t my_part() const { return my_shire() % spread.owners; }
    T *items() const { return detail::in_scratchpad<T>(my_shire(), offset); }

public:
    Copies(Chip &chip, uint32_t count, uint32_t copies, const T *from)
        : spread(count, team_size(copies), Layout::interleaved), offset(chip.allocate(spread.each * sizeof(T)))
    {
        /* A hart fills whole lines. */
        constexpr uint32_t LOW_BIT = sizeof(T) & -sizeof(T), RUN = LOW_BIT < detail::LINE ? detail::LINE / LOW_BIT : 1;
        for (uint32_t start = me() % HARTS_PER_SHIRE * RUN; start < spread.each; start += HARTS_PER_SHIRE * RUN) {
            uint32_t end = start;
            for (uint32_t index; end < start + RUN && (index = spread.item(my_part(), end)) < count; end++)
                detail::copy_value(items()[end], from[index]);
            if (end > start)
                detail::hand_over(items() + start, (end - start) * sizeof(T));
        }
    }

    /* In the caller's team. The last team may be short, and then borrows from the one before. */
    Rank place_of(uint32_t index) const
    {
        uint32_t shire = my_shire() - my_part() + spread.owner(index);
        return (shire < shire_count() ? shire : shire - spread.owners) * HARTS_PER_SHIRE + me() % HARTS_PER_SHIRE;
    }

    const T &operator[](uint32_t index) const
    {
        detail::require(spread.owner(index) == my_part(), "flow: item %u has no copy here; go to one with at()\n", index);
        return items()[spread.position(index)];
    }
};

/* Read-only, and in every shire. */
template <class T> struct Everywhere : Copies<T> {
    Everywhere(Chip &chip, uint32_t count, const T *from) : Copies<T>(chip, count, MOST_SHIRES, from) {}
};

} // namespace flow
