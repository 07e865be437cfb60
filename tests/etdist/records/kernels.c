/* Small kernels that race or fail. Build with -DKERNEL=name. */
#include <etsoc/isa/atomic.h>
#include <platform.h>

typedef struct {
    uint32_t *out, *shared;
} arguments;

/* Each hart keeps the place that it got in a queue across the chip. */
ETDIST_INLINE int tickets(const arguments *args)
{
    uint32_t ticket = 0;
    for (int round = 0; round < 4; round++)
        ticket = atomic_add_global_32(args->shared, 1);
    args->out[16 * get_hart_id()] = ticket;
    return 0;
}

ETDIST_INLINE int shares(const arguments *args)
{
    args->out[get_hart_id()] = 1;
    return 0;
}

ETDIST_INLINE int cycles(const arguments *args)
{
    uint64_t cycle;
    asm volatile("csrr %0, hpmcounter3" : "=r"(cycle));
    if (get_hart_id() == 0)
        et_printf("%lu", cycle);
    return 0;
}

/* The second shire works for as long as `shared` says. */
ETDIST_INLINE int works(const arguments *args)
{
    args->out[16 * get_hart_id()] = args->shared[1];
    for (uint32_t n = get_shire_id() == 1 ? args->shared[0] : 0; n; n--)
        asm volatile("");
    return 0;
}

ETDIST_INLINE int hangs(const arguments *args)
{
    tickets(args);
    if (get_hart_id() == 70)
        fcc_consume(FCC_0);
    return 0;
}

ETDIST_INLINE int faults(const arguments *args)
{
    tickets(args);
    if (get_hart_id() != 70)
        return 0;
    et_printf("last words");
    return *(volatile int *)8;
}

ETDIST_INLINE int counts(const arguments *args)
{
    tickets(args);
    for (uint64_t n = 0; n < 1ul << 62; n++) /* With no end at all, it would be a hang. */
        ((volatile uint32_t *)args->out)[16 * get_hart_id() + 1]++;
    return 0;
}

int64_t entry_point(const arguments *args) { return KERNEL(args); }
