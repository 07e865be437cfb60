/* RMS normalisation of each row. */
#include "rows.h"

struct arguments { const float *in, *gain; float *out; struct shape shape; float epsilon; };

int64_t entry_point(const struct arguments *args, environment *env)
{
    uint32_t width = args->shape.columns;
    FOR_EACH_ROW(row, args->shape.rows, env) {
        const float *in = args->in + row * width;
        float squares = 0;
        for (uint32_t i = 0; i < width; i++)
            squares += in[i] * in[i];
        float scale = 1 / sqrtf(squares / width + args->epsilon);
        for (uint32_t i = 0; i < width; i++)
            args->out[row * width + i] = in[i] * scale * args->gain[i];
    }
    return 0;
}
