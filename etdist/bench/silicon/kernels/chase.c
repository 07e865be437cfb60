/* One hart follows 64 pointers round a ring of lines, eight in each pass of its loop, after
 * pushing them down to a level. */
#include "probe.h"

typedef struct {
    result *results;
    uint64_t ring, hart, lines, stride, level;
} arguments;

int64_t entry_point(const arguments *args)
{
    arguments a = *args;
    if (get_hart_id() != a.hart)
        return 0;
    for (uint64_t n = 0; n < a.lines; n++)
        *(volatile uint64_t *)(a.ring + n * a.stride) = a.ring + (n + 1) % a.lines * a.stride;

    uint64_t next = a.ring, start = 0;
#pragma nounroll
    for (int pass = 0; pass < 3; pass++) {
        FENCE
        for (uint64_t n = 0; n < a.lines; n++)
            cache_ops_evict_va(0, a.level, a.ring + n * a.stride, 0, 0, 0);
        WAIT_CACHEOPS
        start = clock();
#pragma nounroll
        for (int n = 0; n < 8; n++)
            asm volatile(REPEAT(8, "ld %0, 0(%0)") : "+r"(next));
        asm volatile("mv %0, %0" : "+r"(next));
    }
    report(a.results, start);
    return 0;
}
