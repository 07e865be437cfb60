/* Kernels to debug. -DKERNEL names one. Tests find lines by the comments at their ends. */
#include <etsoc/common/utils.h>
#include <etsoc/isa/atomic.h>
#include <etsoc/isa/cacheops.h>
#include <etsoc/isa/fcc.h>
#include <etsoc/isa/hart.h>
#include <etsoc/isa/tensors.h>
#include <trace/trace_umode.h>

#define FUNCTION static __attribute__((noinline, unused))

typedef struct {
    volatile uint32_t *data;
} arguments;

volatile uint32_t total __attribute__((aligned(64)));

FUNCTION void add(uint32_t amount)
{
    total += amount; /* add */
}

FUNCTION void count(volatile uint32_t *data)
{
    if (get_hart_id() != 1)
        return;
    for (volatile uint32_t n = 1; n <= 3; n++)
        add(10 * n);
    data[0] = total; /* counted */
    __asm__ volatile("mov.m.x m0, zero, 0xFF\n mov.m.x m3, zero, 0x5A\n fbci.pi f3, 7" ::: "f3");
    data[1] = 1; /* vectors */
}

FUNCTION void meet(volatile uint32_t *data)
{
    if (get_hart_id() < 3)
        data[16 + 16 * get_hart_id()] = atomic_add_global_32(data, 1); /* meet */
}

FUNCTION void stream(volatile uint32_t *data)
{
    if (get_hart_id() != 0)
        return;
    for (int pass = 0; pass < 2; pass++)
#pragma nounroll
        for (int line = 0; line < 100; line++)
            (void)data[16 * line]; /* stream */
}

FUNCTION void signal(volatile uint32_t *data)
{
    if (get_hart_id() == 0) {
        wait_fcc(FCC_0); /* wait */
        et_printf("woken\n");
    } else if (get_hart_id() == 1) {
        et_trace_user_profile_event(4, true, __func__, 9, "work");
        for (int n = 0; n < 500; n++)
            data[0] = n;
        et_trace_user_profile_event(4, false, __func__, 9, "work");
        Trace_Value_u32(etdist_own_trace(), 5, 77);
        fcc_send(0, THREAD_0, FCC_0, 1);
    }
}

FUNCTION void tensors(volatile uint32_t *data)
{
    if (get_hart_id() != 0)
        return;
    __asm__ volatile("fbci.pi f0, 7; fbci.pi f1, 7" ::: "f0", "f1");
    tensor_store(0, 0, 3, 0, (uint64_t)(data + 16), 0, 64);
    tensor_wait(TENSOR_STORE_WAIT);
    tensor_load(false, false, 0, 0, 0, (uint64_t)data, 0, 2, 64, 0);
    tensor_wait(TENSOR_LOAD_WAIT_0);
    evict_va(false, to_L3, (uint64_t)(data + 48), 0, 64, 0);
    WAIT_CACHEOPS
    atomic_add_global_32(data + 64, 5);
}

FUNCTION void note(uint32_t amount)
{
    volatile int on_stack = amount;
    total += amount; /* busy */
}

FUNCTION void busy(volatile uint32_t *data)
{
    for (int n = -3; n < 10; n++)
        note(n);
}

FUNCTION void fault(volatile uint32_t *data)
{
    if (get_hart_id() == 2)
        *(volatile int *)(uint64_t)data[0] = 1; /* fault */
}

FUNCTION void hang(volatile uint32_t *data)
{
    if (get_hart_id() == 2)
        wait_fcc(FCC_0);
}

FUNCTION void forever(volatile uint32_t *data)
{
    for (;;)
        data[16 * get_hart_id()]++;
}

int64_t entry_point(const arguments *args)
{
    KERNEL(args->data);
    return 0;
}
