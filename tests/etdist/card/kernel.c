/* What the host programs launch. `host.py` numbers the deeds in the same order. */
#include <platform.h>

enum deed { ADD, WAIT, TRAP, FAIL, GIVE_UP, PRINT, SHOW_STACK, RACE, RUN_FOR_EVER };

struct arguments { uint64_t deed; uint32_t *words; uint64_t value; };

int64_t entry_point(const struct arguments *args, const kernel_environment_t *env)
{
    uint32_t *words = args->words;
    int thread = get_relative_thread_id(env->shire_mask);
    if (args->deed == RACE && thread % 64 == 0)
        words[thread / 64] = args->value; /* the racing store */
    if (thread != 0)
        return 0;
    if (args->deed == WAIT)
        while (atomic_load_global_32(words) != args->value) {}
    if (args->deed == ADD || args->deed == WAIT)
        atomic_add_global_32(words, args->value);
    if (args->deed == TRAP)
        *(volatile uint32_t *)args->value = 1; /* the bad store */
    if (args->deed == GIVE_UP)
        et_abort();
    if (args->deed == PRINT)
        et_printf("the value is %d", (int)args->value);
    if (args->deed == SHOW_STACK)
        *(void **)words = __builtin_frame_address(0);
    while (args->deed == RUN_FOR_EVER)
        atomic_add_global_32(words, 1);
    return args->deed == FAIL ? -(int64_t)args->value : 0;
}
