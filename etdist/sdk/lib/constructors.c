/* Static constructors run on one hart, because harts that share a line lose each other's writes. */
#include <etsoc/isa/cacheops-umode.h>
#include <etsoc/isa/hart.h>
#include <system/abi.h>

typedef void (*constructor)(void);
extern const constructor __init_array_start[], __init_array_end[];

static void release_all_harts(uint64_t shires)
{
    for (uint32_t shire = 0; shires; shire++, shires >>= 1)
        if (shires & 1) {
            fcc_send(shire, THREAD_0, FCC_0, UINT32_MAX);
            fcc_send(shire, THREAD_1, FCC_0, UINT32_MAX);
        }
}

void __etdist_run_constructors(const kernel_environment_t *environment)
{
    uint64_t lower_shires = environment->shire_mask & ((1ULL << get_shire_id()) - 1);
    if (!lower_shires && get_hart_id() % 64 == 0) {
        for (const constructor *next = __init_array_start; next != __init_array_end; next++)
            (*next)();
        FENCE
        cache_ops_priv_evict_whole_l1_l2();
        release_all_harts(environment->shire_mask);
    }
    fcc_consume(FCC_0);
}
