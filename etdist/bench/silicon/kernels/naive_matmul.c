/* C[N][M] = X[N][K] times W[M][K] transposed, one tensor operation at a time. M and K are multiples
 * of 16. It counts on all 32 shires, unless it is built with -DANY_SHIRES. */
#include "../../../examples/kernels/tile.h"

typedef struct {
    const float *w, *x;
    float *c;
    uint64_t m, k, n;
} arguments;

enum { TRANSPOSE_32 = 7, W_LINE = TILE };

int64_t entry_point(const arguments *args, environment *env)
{
#ifdef ANY_SHIRES
    uint64_t first = minion_rank(env), minions = minion_count(env);
#else
    uint64_t first = get_minion_id(), minions = 1024;
#endif
    if (get_thread_id())
        return 0;
    arguments a = *args;
    uint64_t across = a.m / TILE, stride = 4 * a.k;
    for (uint64_t tile = first; tile < across * divide_up(a.n, TILE); tile += minions) {
        uint64_t row = tile / across * TILE, column = tile % across * TILE, rows = min(TILE, a.n - row);
        for (uint64_t k = 0; k < a.k; k += TILE) {
            tensor_load(0, 0, 0, PLAIN, 0, (uint64_t)(a.x + row * a.k + k), 0, rows - 1, stride, 0);
            tensor_load(0, 0, W_LINE, TRANSPOSE_32, 0, (uint64_t)(a.w + column * a.k + k), 0, TILE - 1, stride, 1);
            tensor_wait(TENSOR_LOAD_WAIT_0);
            tensor_wait(TENSOR_LOAD_WAIT_1);
            multiply_lines(FP32, 0, rows, W_LINE, TILE, k == 0, false);
        }
        tensor_store(0, 0, 3, rows - 1, (uint64_t)(a.c + row * a.m + column), 0, 4 * a.m);
        tensor_wait(TENSOR_STORE_WAIT);
    }
    return 0;
}
