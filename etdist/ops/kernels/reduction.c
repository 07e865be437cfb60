/* Sums, and extremes with their positions. A NaN beats every number, and the first of equals wins. */
#include "array.h"

typedef enum { SUM, MAX, MIN } operation;

typedef struct {
    array values, positions; /* either may be left out */
    array x;
    array origins; /* if x is the result of a first pass: the positions that it found */
    uint32_t rows, columns, span;
    uint32_t depth; /* 0: each span of a row gives one result. Else so many rows of x give one row */
    operation operation;
    float divisor;
} arguments;

/* Each lane has a result of its own. A minimum is the maximum of the negatives. */
typedef struct {
    f32x8 value;
    i32x8 position;
} partial;

INLINE partial start(operation what, i32x8 position)
{
    return (partial){f32x8_splat(what == SUM ? 0 : -__builtin_inff()), position};
}

INLINE partial fold(operation what, partial so_far, f32x8 x, i32x8 position)
{
    if (what == SUM)
        return (partial){so_far.value + x, position};
    x = what == MIN ? -x : x;
    mask8 is_better = ~(x <= so_far.value) & (so_far.value == so_far.value);
    return (partial){f32x8_select(is_better, x, so_far.value), i32x8_select(is_better, position, so_far.position)};
}

INLINE partial merge_lanes(operation what, partial lanes)
{
    if (what == SUM)
        return (partial){f32x8_splat(f32x8_sum(lanes.value)), lanes.position};
    mask8 is_nan = lanes.value != lanes.value;
    float best = mask8_any(is_nan) ? __builtin_nanf("") : f32x8_reduce_max(lanes.value);
    i32x8 winners = i32x8_select(is_nan | (lanes.value == best), lanes.position, i32x8_splat(INT32_MAX));
    return (partial){f32x8_splat(best), i32x8_splat(i32x8_reduce_min(winners))};
}

/* Stores the lanes at `column` of the `count` results that this hart has from `begin` on. */
static __attribute__((noinline)) void finish(const arguments *args, uint32_t number, int64_t begin, int64_t count,
                                             int64_t column, f32x8 value, i32x8 position)
{
    if (args->divisor != 1)
        value /= args->divisor;
    if (args->values.data)
        store(part_of(row_of(&args->values, number, begin + count), begin, count), column, args->operation == MIN ? -value : value);
    if (args->positions.data)
        store(part_of(row_of(&args->positions, number, begin + count), begin, count), column, (f32x8)position);
}

static void along_row(const arguments *args, uint32_t number, uint32_t piece)
{
    operation what = args->operation;
    int32_t begin = piece * args->span;
    row x = part_of(row_of(&args->x, number, args->columns), begin, args->span);
    partial result = start(what, i32x8_lane_numbers() + begin);
    for (int32_t column = 0; column < x.length; column += SIMD_LANES) {
        f32x8 next = load(x, column);
        result = fold(what, result, what == SUM ? trimmed(next, x, column) : next, i32x8_lane_numbers() + (begin + column));
    }
    result = merge_lanes(what, result);
    if (args->origins.data)
        result.position = i32x8_splat(((const int32_t *)row_of(&args->origins, number, 0).data)[result.position[0]]);
    finish(args, number, piece, 1, 0, result.value, result.position);
}

static void down_columns(const arguments *args, uint32_t number, uint32_t piece)
{
    operation what = args->operation;
    uint32_t depth = args->depth, columns = args->columns, span = args->span, begin = piece * span;
    int64_t count = min(columns - begin, span);
    for (int64_t column = 0; column < count; column += SIMD_LANES) {
        partial result = start(what, i32x8_splat(0));
        for (uint32_t i = 0; i < depth; i++) {
            row x = part_of(row_of(&args->x, number * depth + i, columns), begin, span);
            result = fold(what, result, load(x, column), i32x8_splat(i));
        }
        finish(args, number, begin, count, column, result.value, result.position);
    }
}

int64_t entry_point(const arguments *args, environment *env)
{
    uint32_t pieces = divide_up(args->columns, args->span);
    FOR_MY_ITEMS(item, args->rows * pieces, env)
        (args->depth ? down_columns : along_row)(args, item / pieces, item % pieces);
    return 0;
}
