/* C = A B on square fp32 matrices, by the textbook loop. With -DPACKED, eight columns at a time.
 * n is a multiple of 16, and a hart takes one cache line of C after another. */
#include "launch.h"
#include <etdist/simd.h>

typedef struct {
    const float *a, *b;
    float *c;
    uint64_t n;
} arguments;

static void multiply_line(float *line, const float *row, const float *columns, uint64_t n)
{
#ifdef PACKED
    f32x8 left = {0}, right = {0};
    for (uint64_t k = 0; k < n; k++) {
        left += row[k] * f32x8_load(columns + k * n);
        right += row[k] * f32x8_load(columns + k * n + SIMD_LANES);
    }
    f32x8_store(line, left);
    f32x8_store(line + SIMD_LANES, right);
#else
    for (uint64_t j = 0; j < WORDS_PER_LINE; j++) {
        float sum = 0;
        for (uint64_t k = 0; k < n; k++)
            sum += row[k] * columns[k * n + j];
        line[j] = sum;
    }
#endif
}

int64_t entry_point(const arguments *args, environment *env)
{
    uint64_t n = args->n, step = hart_count(env) * WORDS_PER_LINE;
    if (n % WORDS_PER_LINE)
        return -1;
    for (uint64_t i = hart_rank(env) * WORDS_PER_LINE; i < n * n; i += step)
        multiply_line(args->c + i, args->a + i / n * n, args->b + i % n, n);
    return 0;
}
