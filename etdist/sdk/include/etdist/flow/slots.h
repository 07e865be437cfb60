/* Storage that passes from hart to hart. */
#pragma once

#include <etdist/flow/values.h>

namespace flow {

/* How many instances a declaration makes. The value is log2 of the harts that share one. */
enum class Per : uint32_t { hart = 0, minion = 1, shire = 6 };

namespace detail {

/* `count` values for each instance, on lines of their own. Counters start as zero. */
template <class T> class Slots {
    static constexpr uint64_t EACH = whole_lines(sizeof(T));
    uint32_t count, shift, offset;

public:
    Slots(Chip &chip, Per per, uint32_t count = 1)
        : count(count), shift(uint32_t(per)),
          offset(chip.allocate(EACH * count * (HARTS_PER_SHIRE >> shift), std::is_same_v<T, Counter>))
    {
    }

    T *at(Rank hart, uint32_t slot = 0) const
    {
        require(here.has_started, "flow: call start() after the declarations\n");
        require(hart < hart_count(), "flow: the launch has no hart of rank %u\n", hart);
        require(slot < count, "flow: there is no slot %u, as %u were declared\n", slot, count);
        uint32_t instance = hart % HARTS_PER_SHIRE >> shift;
        return in_scratchpad<T>(hart / HARTS_PER_SHIRE, offset + (instance * count + slot) * EACH);
    }

    /* Adds one to the counter of each instance that the group's harts use. */
    void post(Group to, uint32_t slot = 0) const
    {
        for (uint32_t i = 0; i < to.size;) {
            at(to[i], slot)->post(1);
            Rank next_instance = ((to[i] >> shift) + 1) << shift;
            i += divide_up(next_instance - to[i], to.stride);
        }
    }
};

} // namespace detail
} // namespace flow
