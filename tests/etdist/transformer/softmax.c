/* Softmax of each row of square matrices, in place. With `is_causal`, later tokens get no weight. */
#include "rows.h"

struct arguments { float *scores; struct shape shape; float scale; bool is_causal; };

int64_t entry_point(const struct arguments *args, environment *env)
{
    uint32_t width = args->shape.columns;
    FOR_EACH_ROW(index, args->shape.rows, env) {
        float *row = args->scores + index * width, largest = row[0], total = 0;
        uint32_t seen = args->is_causal ? index % width + 1 : width;
        for (uint32_t i = 0; i < seen; i++)
            largest = fmaxf(largest, row[i]);
        for (uint32_t i = 0; i < width; i++)
            total += row[i] = i < seen ? expf((row[i] - largest) * args->scale) : 0;
        for (uint32_t i = 0; i < width; i++)
            row[i] /= total;
    }
    return 0;
}
