/* Bugs that depend on the schedule. Build with -DKERNEL=name, and -DFIXED=1 for the cure. */
#include "evict.h"
#include "tile.h"
#include <etsoc/isa/atomic.h>
#include <platform.h>

#ifndef FIXED
#define FIXED 0
#endif

typedef struct {
    uint32_t *out, *in;
} arguments;

/* Eight harts own bands of rows, whose edges share lines unless the stride is whole lines. */
ETDIST_INLINE int bands(const arguments *args, environment *env)
{
    enum { ROW = 1056 / 4, STRIDE = (FIXED ? 1088 : 1056) / 4, ROWS = 9, BAND = ROWS * STRIDE };
    uint32_t *image = args->in, hart = hart_rank(env);
    if (hart < 8) {
        for (uint32_t row = 0; row < ROWS; row++)
            for (uint32_t x = 0; x < ROW; x++)
                image[hart * BAND + row * STRIDE + x] = hart + 1;
        FENCE
        evict_region_past_l2(image + hart * BAND, 4 * BAND);
        WAIT_CACHEOPS
    }
    et_barrier(ET_BARRIER_SHIRE);
    if (hart == 0)
        for (uint32_t band = 0; band < 8; band++) {
            args->out[2 * band] = image[band * BAND];
            args->out[2 * band + 1] = image[(band + 1) * BAND - STRIDE + ROW - 1];
        }
    return 0;
}

ETDIST_INLINE int neighbours(const arguments *args, environment *env)
{
    args->out[hart_rank(env) * (FIXED ? WORDS_PER_LINE : 1)] = hart_rank(env) + 1;
    return 0;
}

/* Minion 0 sends to minion 1, then to minion 2, whose work usually keeps it from asking early. */
ETDIST_INLINE int two_partners(const arguments *args, environment *env)
{
    uint64_t first = get_shire_id() * MINIONS_PER_SHIRE, hart = hart_rank(env);
    enum { MOVE = 8 };
    for (uint32_t minion = 1; minion <= 2; minion++) {
        if (hart == 0)
            tensor_reduce_uint32(minion, MOVE, first + minion, ETDIST_SEND);
        if (hart == 2 * minion)
            args->out[minion * WORDS_PER_LINE] = tensor_reduce_uint32(0, MOVE, first, ETDIST_RECEIVE);
        if (FIXED)
            et_barrier(ET_BARRIER_SHIRE);
        for (uint32_t n = hart == 4 ? 10000 : 0; n; n--)
            asm volatile("");
    }
    return 0;
}

ETDIST_INLINE int early_multiply(const arguments *args, environment *env)
{
    if (hart_rank(env))
        return 0;
    load_lines(0, TILE, PLAIN, args->in, LINE_BYTES);
    if (FIXED)
        wait_for_loads();
    multiply_lines(FP32, 0, TILE, 0, TILE, true, true);
    tensor_store(0, 0, TILE / 4 - 1, TILE - 1, (uint64_t)args->out, 0, LINE_BYTES);
    tensor_wait(TENSOR_STORE_WAIT);
    return 0;
}

/* Hart 0 of shire 3 counts on hart 0 of shire 1 being ahead of it. */
ETDIST_INLINE int overtaking(const arguments *args, environment *env)
{
    if (get_hart_id() == 64)
        atomic_store_global_32(args->out, 1);
    if (get_hart_id() != 192)
        return 0;
    for (uint32_t n = 20000; n; n--)
        asm volatile("");
    return atomic_or_global_32(args->out, 0) ? 0 : -1;
}

/* It also hangs, or counts forever, whenever one of four shires is missing. */
ETDIST_INLINE int needs_four(const arguments *args, environment *env)
{
    two_partners(args, env);
    if (env->shire_mask == 0b11)
        for (volatile uint64_t n = 0;; n++) {}
    if (env->shire_mask != 0xF)
        fcc_consume(FCC_0);
    return 0;
}

int64_t entry_point(const arguments *args, environment *env) { return KERNEL(args, env); }
