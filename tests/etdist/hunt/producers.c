/* A consumer that waits for seven of eight producers. It waits for all if `missed` is NOBODY. */
#include <platform.h>

enum { PRODUCERS = 8, ANYBODY = 8, NOBODY = 9, LINE = 16 };

typedef struct {
    uint32_t *sum, *parts, *flags;
    uint32_t first, stride, team; /* Producer p has `team` harts, from first + p * stride on. */
    uint32_t consumer, missed, work, has_barrier;
} arguments;

static void produce(const arguments *args, uint32_t producer)
{
    args->parts[LINE * producer] = producer + 1;
    FENCE
    evict_va(0, to_L3, (uint64_t)&args->parts[LINE * producer], 0, 64, 0);
    WAIT_CACHEOPS
    atomic_add_global_32(&args->flags[LINE * producer], 1);
    atomic_add_global_32(&args->flags[LINE * ANYBODY], 1);
}

static void consume(const arguments *args)
{
    if (args->missed == ANYBODY)
        while (atomic_load_global_32(&args->flags[LINE * ANYBODY]) < PRODUCERS - 1) {}
    else
        for (uint32_t producer = 0; producer < PRODUCERS; producer++)
            while (producer != args->missed && !atomic_load_global_32(&args->flags[LINE * producer])) {}
    for (volatile int rounds = 0; rounds < 20000; rounds++) {} /* This hides the bug. */
    for (uint32_t producer = 0; producer < PRODUCERS; producer++)
        *args->sum += ((volatile uint32_t *)args->parts)[LINE * producer];
}

int64_t entry_point(const arguments *args, const kernel_environment_t *env)
{
    uint32_t hart = get_hart_id(), producer = (hart - args->first) / args->stride;
    if (args->has_barrier)
        et_barrier_shires(env->shire_mask);
    if (producer < PRODUCERS && (hart - args->first) % args->stride < args->team) {
        for (volatile uint32_t rounds = 0; rounds < args->work; rounds++) {}
        if (args->team > 1)
            et_barrier(ET_BARRIER_SHIRE);
        if ((hart - args->first) % args->stride == 0)
            produce(args, producer);
    }
    if (hart == args->consumer)
        consume(args);
    return 0;
}
