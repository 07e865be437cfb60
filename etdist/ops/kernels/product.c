/* The matrix product, on all the shires of the launch. */
#include "gemm.h"

int64_t entry_point(const product *args, environment *env) { return gemm(args, shire_count(env), env); }
