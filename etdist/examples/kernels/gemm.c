/* C = alpha A B + beta C in fp32: the matmul of etdist.ops, behind the arguments of et-rs. */
#include "gemm.h"

/* The layout of et-rs's GemmArgs. Addresses and strides are multiples of 64 bytes. */
typedef struct {
    char *a, *b, *c;
    uint64_t n_shires;
    uint32_t m, n, k, lda, ldb, ldc;
    float alpha, beta;
} arguments;

static array matrix(char *data, uint32_t stride) { return (array){data, FLOAT32, 1, {{0, stride}}}; }

int64_t entry_point(const arguments *args, environment *env)
{
    bool is_aligned = (args->lda | args->ldb | args->ldc) % LINE_BYTES == 0;
    if (!is_aligned || args->k == 0 || args->n_shires == 0 || args->n_shires > shire_count(env))
        return -1;
    product whole = {matrix(args->c, args->ldc), matrix(args->a, args->lda), matrix(args->b, args->ldb),
                     1, args->m, args->n, args->k, args->alpha, args->beta};
    return shire_rank(env) < args->n_shires ? gemm(&whole, args->n_shires, env) : 0;
}
