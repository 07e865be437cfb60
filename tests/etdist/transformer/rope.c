/* Rotary position embedding, in place: turns each pair of neighbours by its token's angle. */
#include "rows.h"

struct arguments { float *values; struct shape shape; uint32_t head_size; float base; };

int64_t entry_point(const struct arguments *args, environment *env)
{
    FOR_EACH_ROW(token, args->shape.rows, env) {
        float *row = args->values + token * args->shape.columns;
        for (uint32_t i = 0; i < args->shape.columns; i += 2) {
            float angle = token * powf(args->base, -(float)(i % args->head_size) / args->head_size);
            float x = row[i], y = row[i + 1];
            row[i] = x * cosf(angle) - y * sinf(angle);
            row[i + 1] = x * sinf(angle) + y * cosf(angle);
        }
    }
    return 0;
}
