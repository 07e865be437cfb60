/* C = A B on square fp32 matrices, in scalar code. A hart takes strips of 1 x 16 results. */
#include "../../../examples/kernels/launch.h"

typedef struct {
    const float *a, *b;
    float *c;
    uint64_t n;
} arguments;

enum { STRIP = 16 };

int64_t entry_point(const arguments *args, environment *env)
{
    arguments given = *args;
    uint64_t n = given.n, harts = hart_count(env);
    for (uint64_t first = hart_rank(env) * STRIP; first < n * n; first += harts * STRIP) {
        const float *a = given.a + first / n * n, *b = given.b + first % n;
        float sums[STRIP] = {0};
#pragma nounroll
        for (uint64_t k = 0; k < n; k++, b += n)
#pragma unroll
            for (int j = 0; j < STRIP; j++)
                sums[j] += a[k] * b[j];
#pragma unroll
        for (int j = 0; j < STRIP; j++)
            given.c[first + j] = sums[j];
    }
    return 0;
}
