/* Floats to Q8_0, rounded as ggml rounds them. Both arrays are one row. */
#include "array.h"

enum { RUN = 32 }; /* so many blocks fill whole lines */

typedef struct {
    array out, x;
    uint32_t blocks;
} arguments;

INLINE void quantize(block *to, row from)
{
    f32x8 values[BLOCK / SIMD_LANES], largest = {0};
    for (int i = 0; i < BLOCK / SIMD_LANES; i++) {
        values[i] = load(from, i * SIMD_LANES);
        largest = f32x8_max(largest, f32x8_abs(values[i]));
    }
    float scale = f32x8_reduce_max(largest) / 127, inverse = scale ? 1 / scale : 0;
    to->scale = f32x8_to_f16(f32x8_splat(scale))[0];
    for (int i = 0; i < BLOCK / SIMD_LANES; i++) {
        i32x8 weights;
        __asm__("fcvt.pw.ps %0, %1, rmm" : "=f"(weights) : "f"(values[i] * inverse));
        i32x8_scatter_i8(to->weights + i * SIMD_LANES, i32x8_lane_numbers(), weights);
    }
}

int64_t entry_point(const arguments *args, environment *env)
{
    uint32_t blocks = args->blocks;
    block *out = (block *)args->out.data;
    row x = row_of(&args->x, 0, (int64_t)blocks * BLOCK);
    FOR_MY_ITEMS(run, divide_up(blocks, RUN), env)
        for (int64_t i = run * RUN; i < min((run + 1) * RUN, blocks); i++)
            quantize(out + i, part_of(x, i * BLOCK, BLOCK));
    return 0;
}
