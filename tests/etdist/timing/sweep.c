/* The launch's harts read, or write, one word in each line of a buffer. */
#include <platform.h>

typedef struct { volatile uint32_t *words; uint64_t bytes, writes; } arguments;

int64_t entry_point(const arguments *args, const kernel_environment_t *env)
{
    arguments a = *args;
    uint64_t each = a.bytes / 64 / get_num_threads(env->shire_mask);
    volatile uint32_t *word = a.words + 16 * each * get_relative_thread_id(env->shire_mask);
    for (uint64_t n = 0; n < each; n++, word += 16) {
        if (a.writes)
            *word = 1;
        else
            (void)*word;
    }
    return 0;
}
