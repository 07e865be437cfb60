/* y = W x for a 4096 x 4096 fp32 W. Four minions split the columns of each 16 rows, so every
 * tensor load has a stride of 16 KB. */
#include "probe.h"

enum { ROW_BYTES = 16384, TRANSPOSE_32 = 7 };

typedef struct {
    uint64_t w, x, y;
} arguments;

int64_t entry_point(const arguments *args)
{
    arguments a = *args;
    if (get_thread_id())
        return 0;
    uint64_t minion = get_minion_id(), part = minion % 4, tile = get_shire_id() + minion % 32 / 4 * 32;
    for (uint64_t k = 0; k < 64; k++) {
        uint64_t column = ROW_BYTES / 4 * part + LINE_BYTES * k;
        tensor_load(0, 0, 0, PLAIN, 0, a.x + column, 0, 0, ROW_BYTES, 0);
        tensor_load(0, 0, TILE, TRANSPOSE_32, 0, a.w + tile * TILE * ROW_BYTES + column, 0, TILE - 1, ROW_BYTES, 1);
        tensor_wait(TENSOR_LOAD_WAIT_0);
        tensor_wait(TENSOR_LOAD_WAIT_1);
        multiply_lines(FP32, 0, 1, TILE, TILE, k == 0, false);
    }
    if (part) {
        tensor_reduce_recv(0, TENSOR_REDUCE_OP_FADD, 2, minion - 1);
        tensor_wait(TENSOR_REDUCE_WAIT);
    }
    if (part < 3) {
        tensor_reduce_send(0, 2, minion + 1);
        tensor_wait(TENSOR_REDUCE_WAIT);
    } else {
        tensor_store(0, 0, 3, 0, a.y + LINE_BYTES * tile, 0, LINE_BYTES);
        tensor_wait(TENSOR_STORE_WAIT);
    }
    return 0;
}
