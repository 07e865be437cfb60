/* A counting semaphore for each hart. It orders harts, and moves no cached data. */
#pragma once

#include <etdist/flow/slots.h>

namespace flow {

class Semaphore {
    detail::Slots<detail::Counter> counts;

public:
    explicit Semaphore(Chip &chip) : counts(chip, Per::hart) {}

    void post(Group to) const
    {
        FENCE
        counts.post(to);
    }

    /* Takes so many of the caller's posts, waiting for them if need be. */
    void wait(uint64_t posts = 1) const
    {
        counts.at(me())->await(posts);
        counts.at(me())->post(-posts);
    }
};

} // namespace flow
