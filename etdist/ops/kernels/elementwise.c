/* out = operation(a, b), element by element. It also copies, fills and converts. */
#include "activations.h"
#include "array.h"
#include <math.h>

typedef enum {
    COPY, FROM_INT, TO_INT, NEGATIVE, ABS, FLOOR, CEIL, ROUND, SQRT, EXP, LOG, SIN, COS, TANH,
    SIGMOID, SILU, GELU, GELU_TANH, ADD, SUBTRACT, MULTIPLY, DIVIDE, POW, MAXIMUM, MINIMUM,
} operation;

typedef struct {
    array out, a, b;
    uint32_t rows, columns;
    uint32_t span; /* the columns that a hart takes at a time */
    operation operation;
    uint32_t constant; /* the bits of an operand that has no data */
} arguments;

/* For what the chip has no packed instruction. */
static __attribute__((noinline)) f32x8 lane_by_lane(operation what, f32x8 a, f32x8 b)
{
#pragma nounroll
    for (int lane = 0; lane < SIMD_LANES; lane++) {
        float x = a[lane], y = b[lane];
        a[lane] = what == DIVIDE ? x / y : what == POW ? powf(x, y) : what == SIN ? sinf(x) : what == COS ? cosf(x) : tanhf(x);
    }
    return a;
}

INLINE f32x8 apply(operation what, f32x8 a, f32x8 b)
{
    switch (what) {
    case COPY: return a;
    case FROM_INT: return f32x8_from_i32((i32x8)a);
    case TO_INT: return (f32x8)i32x8_truncate(a);
    case NEGATIVE: return -a;
    case ABS: return f32x8_abs(a);
    case FLOOR: return f32x8_floor(a);
    case CEIL: return f32x8_ceil(a);
    case ROUND: return f32x8_round(a);
    case SQRT: return f32x8_sqrt(a);
    case EXP: return f32x8_exp(a);
    case LOG: return f32x8_log(a);
    case SIGMOID: return sigmoid(a);
    case SILU: return silu(a);
    case GELU: return gelu(a);
    case GELU_TANH: return gelu_tanh(a);
    case ADD: return a + b;
    case SUBTRACT: return a - b;
    case MULTIPLY: return a * b;
    /* The chip's own maximum and minimum drop a NaN. */
    case MAXIMUM: return f32x8_select((a > b) | (a != a), a, b);
    case MINIMUM: return f32x8_select((a < b) | (a != a), a, b);
    default: return lane_by_lane(what, a, b);
    }
}

int64_t entry_point(const arguments *args, environment *env)
{
    uint32_t columns = args->columns, span = args->span, pieces = divide_up(columns, span);
    FOR_MY_ITEMS(item, args->rows * pieces, env) {
        uint32_t number = item / pieces, begin = item % pieces * span;
        row out = part_of(row_of(&args->out, number, columns), begin, span);
        row a = part_of(row_of(&args->a, number, columns), begin, span);
        row b = part_of(row_of(&args->b, number, columns), begin, span);
        bool has_a = args->a.data, has_b = args->b.data;
        operation what = args->operation;
        f32x8 constant = (f32x8)u32x8_splat(args->constant);
        for (int64_t column = 0; column < out.length; column += SIMD_LANES)
            store(out, column, apply(what, has_a ? load(a, column) : constant, has_b ? load(b, column) : constant));
    }
    return 0;
}
