/* A gated linear unit, in place: up *= activation(gate). */
#include "rows.h"

enum activation { RELU, SILU };
struct arguments { enum activation activation; const float *gate; float *up; struct shape shape; };

int64_t entry_point(const struct arguments *args, environment *env)
{
    uint32_t width = args->shape.columns;
    FOR_EACH_ROW(row, args->shape.rows, env) {
        for (uint32_t i = row * width; i < (row + 1) * width; i++) {
            float x = args->gate[i];
            args->up[i] *= args->activation == SILU ? x / (1 + expf(-x)) : fmaxf(x, 0);
        }
    }
    return 0;
}
