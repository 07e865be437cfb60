/* out = in times the transposed weights, which are quantised, plus the residual if there is one. */
#include "rows.h"

enum { BLOCK = 32 };
struct block { float scale; int8_t values[BLOCK]; };

struct arguments {
    const float *in;
    struct { const struct block *blocks; struct shape shape; } weights;
    const float *residual;
    float *out;
    uint16_t tokens;
};

int64_t entry_point(const struct arguments *args, environment *env)
{
    uint32_t outputs = args->weights.shape.rows, inputs = args->weights.shape.columns;
    FOR_EACH_ROW(token, args->tokens, env) {
        for (uint32_t row = 0; row < outputs; row++) {
            const struct block *blocks = args->weights.blocks + row * inputs / BLOCK;
            float sum = args->residual ? args->residual[token * outputs + row] : 0;
            for (uint32_t i = 0; i < inputs; i++) {
                const struct block *block = &blocks[i / BLOCK];
                sum += args->in[token * inputs + i] * block->scale * block->values[i % BLOCK];
            }
            args->out[token * outputs + row] = sum;
        }
    }
    return 0;
}
