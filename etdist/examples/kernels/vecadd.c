/* c = a + b on 32-bit integers. With -DPACKED, eight at a time. */
#include "launch.h"
#include <etdist/simd.h>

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
    for (; i + SIMD_LANES <= mine.end; i += SIMD_LANES)
        u32x8_store(c + i, u32x8_load(a + i) + u32x8_load(b + i));
#endif
    for (; i < mine.end; i++)
        c[i] = a[i] + b[i];
    return 0;
}
