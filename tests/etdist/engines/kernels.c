#include <etsoc/common/utils.h>
#include <etsoc/isa/atomic.h>
#include <platform.h>
#include <system/abi.h>

enum { BARRIERS, FAULT, HANG, SPIN, COUNT };

typedef struct {
    uint64_t what, count;
} arguments;

int64_t entry_point(const arguments *args, const kernel_environment_t *env)
{
    if (args->what == FAULT && get_hart_id() == 70)
        return *(volatile int *)8;
    if (args->what == HANG)
        fcc_consume(FCC_0);
    if (args->what == COUNT) {
        atomic_add_global_64((uint64_t *)args->count, 1);
        return 0;
    }
    for (uint64_t n = 0, count = args->count; n < count; n++)
        if (args->what == SPIN)
            __asm__ volatile("");
        else
            et_barrier_shires(env->shire_mask);
    return 0;
}
