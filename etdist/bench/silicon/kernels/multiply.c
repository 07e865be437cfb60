/* Hart 0 of each minion does 16 x 16 tensor multiplies back to back. */
#include "probe.h"

enum { RESIDENT, B_RELOADED, BOTH_FROM_POOL };
enum { TILE_BYTES = TILE * LINE_BYTES, POOL = 16 };

typedef struct {
    result *results;
    uint64_t pool, type, operands, operations;
} arguments;

static inline __attribute__((always_inline)) void multiply(arguments a, uint64_t operands)
{
    for (uint64_t n = get_minion_id(), end = n + a.operations; n < end; n++) {
        uint64_t tile = a.pool + (operands == BOTH_FROM_POOL ? n % POOL * TILE_BYTES : 0);
        uint64_t line = n % 2 * TILE;
        if (operands == BOTH_FROM_POOL)
            load_lines(line, TILE, PLAIN, (const void *)tile, LINE_BYTES);
        if (operands != RESIDENT)
            tensor_load_setup_b(false, tile + POOL * TILE_BYTES, TILE - 1, LINE_BYTES, 1);
        if (operands == BOTH_FROM_POOL)
            wait_for_loads();
        tensor_fma(0, 3, TILE - 1, TILE - 1, 0, 0, 0, 0, operands != RESIDENT, 32, line, a.type, 0);
    }
    tensor_wait(TENSOR_FMA_WAIT);
}

int64_t entry_point(const arguments *args)
{
    arguments a = *args;
    if (get_thread_id() || (a.operands != BOTH_FROM_POOL && get_hart_id()))
        return 0;
    for (uint64_t tile = 0; tile < 2 * POOL; tile++)
        load_lines(0, TILE, PLAIN, (const void *)(a.pool + tile * TILE_BYTES), LINE_BYTES);
    wait_for_loads();
    if (a.operands == BOTH_FROM_POOL)
        meet_in_shire();
    uint64_t start = clock();
    if (a.operands == RESIDENT)
        multiply(a, RESIDENT);
    else if (a.operands == B_RELOADED)
        multiply(a, B_RELOADED);
    else
        multiply(a, BOTH_FROM_POOL);
    report(a.results, start);
    return get_tensor_error() ? -1 : 0;
}
