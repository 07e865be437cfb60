/* Each hart writes a word that no other hart touches. That is a race unless the words lie a line
 * apart: each L1 writes back its whole copy of the line, old neighbours included. */
#include "launch.h"
#include <etsoc/isa/barriers.h>

typedef struct {
    uint32_t *words;
    uint64_t spacing;
} arguments;

int64_t entry_point(const arguments *args, environment *env)
{
    uint64_t rank = hart_rank(env);
    args->words[rank * args->spacing] = rank + 1;
    /* Keeps every copy alive until all harts have one, so that no lucky order hides the race. */
    FENCE
    shire_barrier(0, FCC_0, HARTS_PER_SHIRE, UINT32_MAX, UINT32_MAX);
    return 0;
}
