/* Kernels that wait for each other and for the host. The first hart of each launch does the work. */
#include <platform.h>

enum { AWAIT, AWAIT_COUNTING, AWAIT_CACHED, SET, PLAY, GIVE_CREDIT, TAKE_CREDIT, TRAP };

typedef struct { uint64_t job; uint32_t *flag; uint64_t value; } arguments;

static void await(uint32_t *flag, uint32_t value)
{
    while (atomic_load_global_32(flag) != value) {}
}

int64_t entry_point(const arguments *args, const kernel_environment_t *env)
{
    if (get_relative_thread_id(env->shire_mask))
        return 0;
    et_printf("%s begins", NAME);
    volatile uint64_t spins = 0;
    switch (args->job) {
    case AWAIT:
        await(args->flag, args->value);
        break;
    case AWAIT_COUNTING:
        while (atomic_load_global_32(args->flag) != args->value)
            spins++;
        break;
    case AWAIT_CACHED:
        while (*(volatile uint32_t *)args->flag != args->value) {}
        break;
    case SET:
        atomic_store_global_32(args->flag, args->value);
        break;
    case PLAY:
        for (uint32_t turn = args->value; turn < 40; turn += 2) {
            await(args->flag, turn);
            atomic_add_global_32(args->flag, 1);
        }
        break;
    case GIVE_CREDIT:
        await(args->flag, 1);
        fcc_send(args->value, 0, FCC_0, 1);
        break;
    case TAKE_CREDIT:
        atomic_store_global_32(args->flag, 1);
        fcc_consume(FCC_0);
        break;
    case TRAP:
        __builtin_trap();
    }
    et_printf("job %d ends on %lx", (int)args->job, env->shire_mask);
    return 0;
}
