/* Static constructors run on one hart, because harts that share a line lose each other's writes. */
#include <etdist/barrier.h>
#include <etsoc/isa/cacheops-umode.h>
#include <etsoc/isa/hart.h>
#include <system/abi.h>

typedef void (*constructor)(const kernel_environment_t *);
extern const constructor __init_array_start[], __init_array_end[];

void __etdist_run_constructors(const kernel_environment_t *environment)
{
    if (etdist_hart_rank(environment->shire_mask) == 0) {
        for (const constructor *next = __init_array_start; next != __init_array_end; next++)
            (*next)(environment);
        FENCE
        cache_ops_priv_evict_whole_l1_l2();
        etdist_release_shires(environment->shire_mask, ETDIST_BOTH_HARTS, FCC_0);
    }
    fcc_consume(FCC_0);
}
