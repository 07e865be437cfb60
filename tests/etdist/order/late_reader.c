/* One shire writes at once. The others read much later, with nothing but time to order them. */
#include <platform.h>

struct arguments { uint32_t *word, *seen; uint64_t writer, readers; };

int64_t entry_point(const struct arguments *args)
{
    uint64_t shire = get_shire_id(), hart = get_hart_id() % 64;
    if (shire == args->writer && hart == 0)
        atomic_store_global_32(args->word, 7);
    if (hart >= args->readers)
        return 0;
    for (int i = 0; i < 20000; i++)
        NOP
    if (hart == 0)
        args->seen[16 * shire] = atomic_load_global_32(args->word);
    return 0;
}
