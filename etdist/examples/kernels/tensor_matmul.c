/* C = A B on square matrices, on the tensor unit. Build with -DELEMENT=FP32, FP16 or INT8.
 * C holds fp32, or int32 for INT8. Rows are whole cache lines. */
#include "tile.h"

#ifndef ELEMENT
#define ELEMENT FP32
#endif

typedef struct {
    const char *a, *b;
    void *c; /* floats, or int32_t from int8 */
    uint64_t n;
} arguments;

int64_t entry_point(const arguments *args, environment *env)
{
    uint64_t n = args->n, size = element_bytes(ELEMENT), stride = n * size, across = n / TILE;
    if (stride % LINE_BYTES)
        return -1;
    if (get_thread_id() == 1)
        return 0;

    for (uint64_t tile = minion_rank(env); tile < across * across; tile += minion_count(env)) {
        uint64_t row = tile / across * TILE, column = tile % across * TILE;
        multiply_tile(ELEMENT, args->a + row * stride, stride, args->b + column * size, stride, TILE, n);
        tensor_store(0, 0, TILE / 4 - 1, TILE - 1, (uint64_t)((uint32_t *)args->c + row * n + column), 0, n * 4);
        tensor_wait(TENSOR_STORE_WAIT);
    }
    return get_tensor_error() ? -1 : 0;
}
