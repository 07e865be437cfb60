/* x[i] = a[i] x[i - 1] + b[i], from 0 and modulo 2^32. Each hart folds its slice into one step,
 * and a scan over all harts tells it the x before that slice. The order of the steps matters. */
#include "launch.h"
#include <etdist/flow.h>

struct Step {
    uint32_t a, b;
};

struct Arguments {
    const Step *steps;
    uint32_t *x;
    uint64_t count;
};

constexpr Step NOTHING{1, 0};

static void append(Step &first, const Step &then) { first = {then.a * first.a, then.a * first.b + then.b}; }

extern "C" int64_t entry_point(const Arguments *args, environment *env)
{
    flow::Chip chip(env);
    flow::Scan<Step> slices(chip, flow::all_harts());
    chip.start();

    range slice = share(args->count, WORDS_PER_LINE, flow::me(), flow::hart_count());
    Step mine = NOTHING;
    for (uint64_t i = slice.begin; i < slice.end; i++)
        append(mine, args->steps[i]);

    Step so_far = slices.scan(mine, NOTHING, append);
    for (uint64_t i = slice.begin; i < slice.end; i++) {
        append(so_far, args->steps[i]);
        args->x[i] = so_far.b;
    }
    return 0;
}
