/* Each hart writes a word that no other hart touches. That is a race unless the words lie a line
 * apart: each L1 writes back its whole copy of the line, old neighbours included. */
#include "launch.h"

typedef struct {
    uint32_t *words;
    uint64_t spacing;
} arguments;

int64_t entry_point(const arguments *args, environment *env)
{
    uint64_t rank = hart_rank(env);
    args->words[rank * args->spacing] = rank + 1;
    return 0;
}
