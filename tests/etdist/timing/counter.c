/* The launch's first hart stores the cycle counter. */
#include <platform.h>

int64_t entry_point(uint64_t *const *out, const kernel_environment_t *env)
{
    uint64_t cycles;
    asm volatile("csrr %0, hpmcounter3" : "=r"(cycles));
    if (!get_relative_thread_id(env->shire_mask))
        **out = cycles;
    return 0;
}
