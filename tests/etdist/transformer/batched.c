/* out = a times b, for each head. Strides count floats, between heads, rows and columns. */
#include "rows.h"

struct view { float *data; uint32_t strides[3]; };
struct arguments { struct view a, b, out; uint32_t heads, rows, columns, depth; };

static float *at(const struct view *view, uint32_t head, uint32_t row, uint32_t column)
{
    return view->data + head * view->strides[0] + row * view->strides[1] + column * view->strides[2];
}

int64_t entry_point(const struct arguments *args, environment *env)
{
    FOR_EACH_ROW(index, args->heads * args->rows, env) {
        uint32_t head = index / args->rows, row = index % args->rows;
        for (uint32_t column = 0; column < args->columns; column++) {
            float sum = 0;
            for (uint32_t i = 0; i < args->depth; i++)
                sum += *at(&args->a, head, row, i) * *at(&args->b, head, i, column);
            *at(&args->out, head, row, column) = sum;
        }
    }
    return 0;
}
