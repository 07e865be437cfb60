/* Hart 1 raises a flag, and later another. Hart 0 sees the first, and looks later still. */
#include "probe.h"

static void pause(uint64_t passes) { asm volatile("0: addi %0, %0, -1; bnez %0, 0b" : "+r"(passes)); }

static uint32_t fresh(volatile uint32_t *flag)
{
    FENCE
    cache_ops_evict_va(0, to_L2, (uint64_t)flag, 0, 0, 0);
    WAIT_CACHEOPS
    return *flag;
}

int64_t entry_point(const uint64_t *quiet_passes)
{
    static volatile uint32_t first[WORDS_PER_LINE] OWN_LINES, second[WORDS_PER_LINE] OWN_LINES;
    uint32_t launch = *quiet_passes;
    if (get_hart_id() == 1) {
        pause(launch);
        *first = launch;
        fresh(first);
        pause(100);
        *second = launch;
        fresh(second);
    } else if (get_hart_id() == 0) {
        while (fresh(first) != launch) {}
        pause(150);
        return fresh(second) == launch ? 0 : -1;
    }
    return 0;
}
