/* Float activations times weights in ggml's Q8_0 format. Neighbouring outputs belong to different
 * harts, so each goes out with a global atomic, which passes by the caches. */
#include "launch.h"
#include <etdist/simd.h>
#include <etsoc/isa/atomic.h>

enum { BLOCK = 32 };

typedef struct {
    uint16_t scale; /* fp16 */
    int8_t weights[BLOCK];
} block;

typedef struct {
    const block *weights;     /* [rows][depth / BLOCK] */
    const float *activations; /* [batch][depth] */
    float *out;               /* [batch][rows] */
    uint32_t rows, depth, batch;
} arguments;

static f32x8 as_floats(const int8_t *weights)
{
    return f32x8_from_i32(i32x8_gather_i8(weights, i32x8_lane_numbers()));
}

static float dot(const block *blocks, const float *x, uint64_t count)
{
    f32x8 total = {0};
    for (const block *next = blocks; next < blocks + count; next++, x += BLOCK) {
        f32x8 sum = as_floats(next->weights) * f32x8_load(x);
        for (uint64_t i = SIMD_LANES; i < BLOCK; i += SIMD_LANES)
            sum += as_floats(next->weights + i) * f32x8_load(x + i);
        total += sum * f32x8_from_f16(u32x8_splat(next->scale));
    }
    return f32x8_sum(total);
}

int64_t entry_point(const arguments *args, environment *env)
{
    uint64_t rows = args->rows, depth = args->depth, blocks = depth / BLOCK, harts = hart_count(env);
    if (depth % BLOCK)
        return -1;
    for (uint64_t i = hart_rank(env); i < rows * args->batch; i += harts) {
        float sum = dot(args->weights + i % rows * blocks, args->activations + i / rows * depth, blocks);
        atomic_store_global_32((uint32_t *)args->out + i, __builtin_bit_cast(uint32_t, sum));
    }
    return 0;
}
