/* Float activations times weights in ggml's Q8_0 format. Neighbouring outputs belong to different
 * harts, so each goes out with a global atomic, which passes by the caches. */
#include "launch.h"
#include "packed.h"
#include <etsoc/isa/atomic.h>

enum { BLOCK = 32 };

typedef struct {
    uint16_t scale; /* fp16 */
    int8_t weights[BLOCK];
} block;

typedef struct {
    const block *weights;     /* [rows][depth / BLOCK] */
    const float *activations; /* [batch][depth] */
    uint32_t *out;            /* [batch][rows], floats */
    uint32_t rows, depth, batch;
} arguments;

static float dot(const block *blocks, const float *x, uint64_t count)
{
    static const uint32_t lane_numbers[LANES] = {0, 1, 2, 3, 4, 5, 6, 7};
    vector offsets = load(lane_numbers), total = broadcast(0);
    for (const block *next = blocks; next < blocks + count; next++, x += BLOCK) {
        vector sum = broadcast(0);
        for (uint64_t i = 0; i < BLOCK; i += LANES)
            sum = multiply_add(from_integers(gather_bytes(next->weights + i, offsets)), load(x + i), sum);
        total = multiply_add(sum, from_halves(broadcast_bits(next->scale)), total);
    }
    return fold(add, total);
}

int64_t entry_point(const arguments *args, environment *env)
{
    uint64_t rows = args->rows, depth = args->depth, blocks = depth / BLOCK, harts = hart_count(env);
    if (depth % BLOCK)
        return -1;
    for (uint64_t i = hart_rank(env); i < rows * args->batch; i += harts) {
        float sum = dot(args->weights + i % rows * blocks, args->activations + i / rows * depth, blocks);
        atomic_store_global_32(args->out + i, __builtin_bit_cast(uint32_t, sum));
    }
    return 0;
}
