/* The launch, and its L2 scratchpads. Every hart makes the same declarations in the same order,
 * so an object lies at the same offset in every shire and nobody has to be told an address. */
#pragma once

#include <etdist/flow/groups.h>

namespace flow {

namespace detail {

constexpr uint32_t LINE = CACHE_LINE_SIZE, SCRATCHPAD_BYTES = 0x280000;

constexpr uint64_t whole_lines(uint64_t bytes) { return (bytes + LINE - 1) / LINE * LINE; }

template <class T> T *in_scratchpad(uint32_t shire, uint32_t offset)
{
    return static_cast<T *>(et_shire_l2scp(here.shire_ids[shire], offset));
}

/* Only atomics touch it. Harts wait on counters in their own shire, to keep spins off the mesh. */
class alignas(LINE) Counter {
    uint64_t value;

public:
    uint64_t read() const { return atomic_load_global_64(&value); }
    void set(uint64_t to) { atomic_store_global_64(&value, to); }
    uint64_t add(uint64_t amount) { return atomic_add_global_64(&value, amount); }
    uint64_t exchange(uint64_t to) { return atomic_exchange_global_64(&value, to); }
    void post(uint64_t amount) { asm volatile("amoaddg.d zero, %0, (%1)" : : "r"(amount), "r"(&value) : "memory"); }
    void await(uint64_t least) const
    {
        while (read() < least) {}
    }
};

/* That a counter has reached some value. */
struct Condition {
    const Counter *counter;
    uint64_t least;

    void await() const
    {
        if (least)
            counter->await(least);
    }
};

/* Waits for any of three, and returns the number of the first that holds. */
inline int await_any(Condition a, Condition b, Condition c)
{
    uint64_t in_a, in_b, in_c, held;
    do {
        asm volatile("amoorg.d %0, zero, (%3)\n amoorg.d %1, zero, (%4)\n amoorg.d %2, zero, (%5)"
                     : "=&r"(in_a), "=&r"(in_b), "=&r"(in_c)
                     : "r"(a.counter), "r"(b.counter), "r"(c.counter)
                     : "memory");
        held = (in_a >= a.least) | (in_b >= b.least) | (in_c >= c.least);
    } while (!held);
    return in_a >= a.least ? 0 : in_b >= b.least ? 1 : 2;
}

} // namespace detail

class Chip {
    /* Counters grow up from the bottom of the scratchpad, and data down from the top. */
    static constexpr uint32_t SIGNATURE = detail::LINE, FIRST_COUNTER = 2 * detail::LINE;
    uint32_t counters_end = FIRST_COUNTER, data_start = detail::SCRATCHPAD_BYTES;
    uint64_t mask;

    static detail::Counter *counter(uint32_t shire, uint32_t offset)
    {
        return detail::in_scratchpad<detail::Counter>(shire, offset);
    }

public:
    explicit Chip(const kernel_environment_t *env) : mask(env->shire_mask)
    {
        uint32_t shires = 0;
        detail::here = {};
        for (uint32_t id = 0; mask >> id; id++)
            if (mask >> id & 1)
                detail::here.shire_ids[shires++] = id;
        detail::here.shires = shires;
        detail::here.rank = etdist_hart_rank(mask);
    }

    /* The offset of so many bytes in every shire's scratchpad. */
    uint32_t allocate(uint64_t bytes, bool are_counters = false)
    {
        uint32_t left = data_start - counters_end;
        bytes = detail::whole_lines(bytes);
        detail::require(!detail::here.has_started, "flow: declare everything before start()\n");
        detail::require(bytes <= left, "flow: %lu bytes do not fit in the L2 scratchpad, which has %u left\n", bytes, left);
        return are_counters ? (counters_end += bytes) - bytes : data_start -= bytes;
    }

    /* Ends the declarations. The scratchpad still holds what the last launch left in it. */
    void start()
    {
        uint32_t index = me() % HARTS_PER_SHIRE, step = HARTS_PER_SHIRE * detail::LINE;
        uint64_t signature = uint64_t{counters_end} << 32 | data_start;
        for (uint32_t offset = FIRST_COUNTER + index * detail::LINE; offset < counters_end; offset += step)
            counter(my_shire(), offset)->set(0);
        if (index == 0)
            counter(my_shire(), SIGNATURE)->set(signature);
        barrier();
        detail::require(counter(index ? my_shire() : 0, SIGNATURE)->read() == signature,
                        "flow: every hart must make the same declarations\n");
        detail::here.has_started = true;
    }

    /* For every hart of the launch. */
    void barrier() const
    {
        FENCE
        et_barrier_shires(mask);
    }
};

} // namespace flow
