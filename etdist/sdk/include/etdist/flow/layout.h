/* How the items of an array are dealt out to their owners. */
#pragma once

#include <etdist/flow/groups.h>

namespace flow {

/* Interleaved items go round the owners one at a time. Each owner of sharded ones has one run. */
enum class Layout : uint8_t { interleaved, sharded };

namespace detail {

struct Spread {
    uint32_t count, each;
    uint16_t owners;
    Layout layout;

    Spread(uint32_t count, uint32_t owners, Layout layout)
        : count(count), each(divide_up(count, owners)), owners(owners), layout(layout)
    {
    }

    uint32_t owner(uint32_t item) const
    {
        require(item < count, "flow: there is no item %u in an array of %u\n", item, count);
        return layout == Layout::interleaved ? item % owners : item / each;
    }

    /* Among its owner's items. */
    uint32_t position(uint32_t item) const { return layout == Layout::interleaved ? item / owners : item % each; }

    /* `count` or more if the owner has none there. */
    uint32_t item(uint32_t owner, uint32_t position) const
    {
        return position >= each ? count : layout == Layout::interleaved ? position * owners + owner : owner * each + position;
    }
};

} // namespace detail
} // namespace flow
