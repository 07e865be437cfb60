/* Each hart sums a slice of the input into a cache line of its own. The host adds those up. */
#include "launch.h"

/* The layout of et-rs's ReduceArgs. */
typedef struct {
    const uint32_t *input;
    struct OWN_LINES {
        uint64_t sum;
    } *out;
    uint32_t n, n_harts;
} arguments;

int64_t entry_point(const arguments *args, environment *env)
{
    uint64_t rank = hart_rank(env);
    if (args->n_harts > hart_count(env))
        return -1;
    if (rank >= args->n_harts)
        return 0;

    range mine = share(args->n, 1, rank, args->n_harts);
    uint64_t sum = 0;
    for (uint64_t i = mine.begin; i < mine.end; i++)
        sum += args->input[i];
    args->out[rank].sum = sum;
    return 0;
}
