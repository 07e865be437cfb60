/* Sums a vector from each minion of the full chip up a tree of tensor reductions, and broadcasts
 * it back down. Each round adds the minion's own vector to the last sum. */
#include "launch.h"
#include <etsoc/isa/tensors.h>

enum { LEVELS = 10 };

typedef struct {
    const uint32_t (*vectors)[WORDS_PER_LINE];
    uint32_t (*sums)[WORDS_PER_LINE];
    uint32_t rounds;
} arguments;

int64_t entry_point(const arguments *args, environment *env)
{
    if (minion_count(env) != 1 << LEVELS)
        return -1;
    if (get_thread_id() == 1)
        return 0;
    uint64_t rank = minion_rank(env);
    asm volatile("flw.ps f2, 0(%0); flw.ps f3, 32(%0)" : : "r"(args->vectors[rank]) : "memory");
    for (uint32_t round = 0; round < args->rounds; round++) {
        asm volatile("fadd.pi f0, f0, f2; fadd.pi f1, f1, f3");
        for (uint64_t level = 0; level < LEVELS; level++)
            tensor_reduce(0, TENSOR_REDUCE_OP_IADD, 2, level, 3);
        for (uint64_t level = LEVELS; level--;)
            tensor_reduce(0, TENSOR_REDUCE_OP_FGET, 2, level, 2);
        tensor_wait(TENSOR_REDUCE_WAIT);
    }
    asm volatile("fsw.ps f0, 0(%0); fsw.ps f1, 32(%0)" : : "r"(args->sums[rank]) : "memory");
    return 0;
}
