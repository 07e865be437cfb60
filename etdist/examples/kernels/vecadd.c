/* c = a + b on 32-bit integers. With -DPACKED, eight at a time. */
#include "launch.h"
#include "packed.h"

typedef struct {
    const uint32_t *a, *b;
    uint32_t *c;
    uint64_t count;
} arguments;

int64_t entry_point(const arguments *args, environment *env)
{
    const uint32_t *a = args->a, *b = args->b;
    uint32_t *c = args->c;
    range mine = share(args->count, WORDS_PER_LINE, hart_rank(env), hart_count(env));
    uint64_t i = mine.begin;
#ifdef PACKED
    for (; i + LANES <= mine.end; i += LANES)
        store(c + i, add_integers(load(a + i), load(b + i)));
#endif
    for (; i < mine.end; i++)
        c[i] = a[i] + b[i];
    return 0;
}
