/* Softmax, RMS norm and layer norm. A hart takes a whole row. */
#include "array.h"

typedef enum { SOFTMAX, RMS_NORM, LAYER_NORM } operation;

typedef struct {
    array out, x, weight, bias;
    uint32_t rows, columns;
    operation operation;
    float epsilon;
} arguments;

#define FOR_VECTORS(column, of) for (int64_t column = 0; column < (of).length; column += SIMD_LANES)

static void softmax(row out, row x)
{
    f32x8 largest = f32x8_splat(-__builtin_inff()), total = {0};
    FOR_VECTORS(column, x)
        largest = f32x8_max(largest, load(x, column));
    float shift = f32x8_reduce_max(largest);
    FOR_VECTORS(column, x)
        total += trimmed(f32x8_exp(load(x, column) - shift), x, column);
    float factor = 1 / f32x8_sum(total);
    FOR_VECTORS(column, x)
        store(out, column, f32x8_exp(load(x, column) - shift) * factor);
}

static float mean_of(row x)
{
    f32x8 total = {0};
    FOR_VECTORS(column, x)
        total += trimmed(load(x, column), x, column);
    return f32x8_sum(total) / (int32_t)x.length;
}

static void norm(const arguments *args, row out, row x)
{
    row weight = row_of(&args->weight, 0, x.length), bias = row_of(&args->bias, 0, x.length);
    float mean = args->operation == LAYER_NORM ? mean_of(x) : 0;
    f32x8 squares = {0};
    FOR_VECTORS(column, x) {
        f32x8 centred = trimmed(load(x, column) - mean, x, column);
        squares += centred * centred;
    }
    f32x8 factor = f32x8_rsqrt(f32x8_splat(f32x8_sum(squares) / (int32_t)x.length + args->epsilon));
    FOR_VECTORS(column, x) {
        f32x8 result = (load(x, column) - mean) * factor;
        if (weight.data)
            result *= load(weight, column);
        store(out, column, bias.data ? result + load(bias, column) : result);
    }
}

int64_t entry_point(const arguments *args, environment *env)
{
    FOR_MY_ITEMS(number, args->rows, env) {
        row out = row_of(&args->out, number, args->columns), x = row_of(&args->x, number, args->columns);
        if (args->operation == SOFTMAX)
            softmax(out, x);
        else
            norm(args, out, x);
    }
    return 0;
}
