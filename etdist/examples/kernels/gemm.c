/* C = alpha A B + beta C in fp32 on the tensor unit, for any m, n and k. */
#include "tile.h"

/* The layout of et-rs's GemmArgs. Addresses and strides are multiples of 64 bytes. */
typedef struct {
    const char *a, *b;
    char *c;
    uint64_t n_shires;
    uint32_t m, n, k, lda, ldb, ldc;
    float alpha, beta;
} arguments;

/* A function of its own, so that no float of the caller's lives in the tile's registers. */
static __attribute__((noinline)) void product_at(float to[][TILE], const arguments *args, uint64_t row,
                                                 uint64_t column, uint64_t rows)
{
    GIVE_UP_FLOAT_REGISTERS();
    multiply_tile(FP32, args->a + row * args->lda, args->lda, args->b + column * sizeof(float), args->ldb,
                  rows, args->k);
    copy_tile(to, rows);
}

static void update_tile(const arguments *args, uint64_t row, uint64_t column)
{
    OWN_LINES float product[TILE][TILE];
    uint64_t rows = min(args->m - row, TILE), columns = min(args->n - column, TILE);
    product_at(product, args, row, column, rows);

    float alpha = args->alpha, beta = args->beta;
    for (uint64_t i = 0; i < rows; i++) {
        float *c = (float *)(args->c + (row + i) * args->ldc) + column;
        /* As in BLAS, beta = 0 ignores C, even a NaN. */
        for (uint64_t j = 0; j < columns; j++)
            c[j] = alpha * product[i][j] + (beta == 0 ? 0 : beta * c[j]);
    }
}

int64_t entry_point(const arguments *args, environment *env)
{
    bool is_aligned = (args->lda | args->ldb | args->ldc) % LINE_BYTES == 0;
    if (!is_aligned || args->k == 0 || args->n_shires == 0 || args->n_shires > shire_count(env))
        return -1;
    if (get_thread_id() == 1 || shire_rank(env) >= args->n_shires)
        return 0;

    uint64_t across = divide_up(args->n, TILE), tiles = across * divide_up(args->m, TILE);
    for (uint64_t tile = minion_rank(env); tile < tiles; tile += args->n_shires * MINIONS_PER_SHIRE)
        update_tile(args, tile / across * TILE, tile % across * TILE);
    return get_tensor_error() ? -1 : 0;
}
