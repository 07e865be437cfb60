/* What one launch does to the words that another uses. */
#include <platform.h>

enum role { WRITE, READ, ADD, PUBLISH, PUBLISH_UNEVICTED, CONSUME, SERVE };
struct arguments { enum role role; uint32_t *data, *flag, *out; };

int64_t entry_point(const struct arguments *args, const kernel_environment_t *env)
{
    volatile uint32_t *data = args->data;
    if (get_relative_thread_id(env->shire_mask))
        return 0;
    if (args->role == ADD) {
        atomic_add_global_32(args->data, 1);
    } else if (args->role == READ || args->role == CONSUME || args->role == SERVE) {
        while (args->role != READ && !atomic_load_global_32(args->flag)) {}
        args->out[0] = data[0];
    } else {
        data[0] = 7 + (args->role == WRITE) * get_shire_id();
    }
    if (args->role == PUBLISH || args->role == SERVE) {
        FENCE
        evict_past_l2(args->role == SERVE ? args->out : data, 1, 64);
        WAIT_CACHEOPS
    }
    if (args->role == PUBLISH || args->role == PUBLISH_UNEVICTED || args->role == SERVE)
        atomic_add_global_32(args->flag, 1);
    return 0;
}
