/* Harts add up each other's slots, and then reuse their own with no barrier between. */
#include <platform.h>

static void publish(volatile uint64_t *slot, uint64_t value)
{
    *slot = value;
    FENCE
    evict_to_l2(slot, 1, 64);
    WAIT_CACHEOPS
}

int64_t entry_point(uint64_t **args)
{
    volatile uint64_t *slots = et_shire_l2scp_local(0);
    uint64_t me = get_hart_id() % 64, sum = 0;
    publish(slots + 8 * me, me);
    et_barrier(ET_BARRIER_SHIRE);
    for (int hart = 0; hart < 64; hart++)
        sum += slots[8 * hart];
    publish(slots + 8 * me, sum);
    args[0][8 * get_hart_id()] = sum;
    return 0;
}
