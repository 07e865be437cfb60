/* y = W x, which the manual tunes step by step. -DSTEP=N takes the first N changes.
 * The count of columns must be a multiple of BLOCK. */
#include "launch.h"
#include <etdist/simd.h>
#include <platform.h>

#ifndef STEP
#define STEP 0
#endif

enum { BLOCK = 64 }; /* the floats of one prefetch */

typedef struct {
    const float *w, *x;
    float *y;
    uint64_t rows, columns;
} arguments;

static float dot(const float *w, const float *x, uint64_t count)
{
#if STEP < 2
    float sum = 0;
    for (uint64_t i = 0; i < count; i++)
        sum += w[i] * x[i];
    return sum;
#else
    f32x8 sums = {0};
    for (uint64_t block = 0; block < count; block += BLOCK) {
        if (STEP >= 3 && block + BLOCK < count)
            l2_prefetch(w + block + BLOCK, BLOCK / WORDS_PER_LINE, LINE_BYTES);
        for (uint64_t i = block; i < block + BLOCK; i += SIMD_LANES)
            sums += f32x8_load(w + i) * f32x8_load(x + i);
    }
    return f32x8_sum(sums);
#endif
}

/* It goes round the caches, so harts may share a line of y. */
static void store_global(float *to, float value)
{
    union { float value; uint32_t bits; } word = {value};
    atomic_store_global_32((uint32_t *)to, word.bits);
}

int64_t entry_point(const arguments *args, environment *env)
{
    const arguments a = *args;
    range mine = share(a.rows, STEP ? 1 : WORDS_PER_LINE, hart_rank(env), hart_count(env));
    for (uint64_t row = mine.begin; row < mine.end; row++) {
        float sum = dot(a.w + row * a.columns, a.x, a.columns);
        if (STEP)
            store_global(a.y + row, sum);
        else
            a.y[row] = sum;
    }
    return 0;
}
