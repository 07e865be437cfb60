/* x times the transpose of the weights, which are read once for each token and never expanded.
 *
 * A hart takes two rows of weights at a time, which share the loads of x: two neighbours, or a row
 * and its gate. What a transformer does before and after the product costs no launch here. */
#include "activations.h"
#include "array.h"

typedef struct {
    array out;           /* [tokens][outputs] */
    array x;             /* [tokens][depth], in fp32 */
    array weights, gate; /* [outputs][depth], of one type. The SiLU of the gate's product is a factor */
    array norm;          /* [depth], in fp32: the weight of an RMS norm of x */
    array bias;          /* [tokens][outputs] */
    uint32_t tokens, outputs, depth;
    float epsilon;
} arguments;

/* Where a hart has got to in its two rows of weights, in x and in the norm. */
typedef struct {
    const char *first, *second;
    const float *x, *norm;
} cursor;

typedef struct {
    f32x8 first, second, squares;
} sums;

/* Eight of the 32 weights at `from`, before any scale. */
INLINE f32x8 unscaled(dtype type, const char *from, int32_t column)
{
    i32x8 index = i32x8_lane_numbers() + column;
    if (type == Q8_0)
        return f32x8_from_i32(i32x8_gather_i8(((const block *)from)->weights, index));
    if (type == FLOAT16)
        return f32x8_from_f16((u32x8)i32x8_gather_i16((const int16_t *)from, index));
    return f32x8_load((const float *)from + column);
}

INLINE sums add_eight(sums sum, dtype type, bool is_normed, cursor at, int32_t column)
{
    f32x8 input = f32x8_load(at.x + column);
    if (is_normed)
        sum.squares += input * input, input *= f32x8_load(at.norm + column);
    sum.first += unscaled(type, at.first, column) * input;
    sum.second += unscaled(type, at.second, column) * input;
    return sum;
}

INLINE sums add_block(sums sum, dtype type, bool is_normed, cursor at)
{
    sums part = type == Q8_0 ? (sums){.squares = sum.squares} : sum;
    part = add_eight(add_eight(part, type, is_normed, at, 0), type, is_normed, at, 8);
    part = add_eight(add_eight(part, type, is_normed, at, 16), type, is_normed, at, 24);
    if (type != Q8_0)
        return part;
    return (sums){sum.first + part.first * scale_of((const block *)at.first),
                  sum.second + part.second * scale_of((const block *)at.second), part.squares};
}

/* Each call of this becomes a loop of its own, with no test of the type or the norm inside. */
INLINE sums add_blocks(dtype type, bool is_normed, cursor *at, uint32_t blocks)
{
    sums sum = {0};
    for (const float *end = at->x + blocks * BLOCK; at->x != end; at->x += BLOCK, at->norm += is_normed * BLOCK) {
        sum = add_block(sum, type, is_normed, *at);
        at->first += bytes_of(type, BLOCK), at->second += bytes_of(type, BLOCK);
    }
    return sum;
}

INLINE sums dots(dtype type, cursor at, uint32_t depth)
{
#define ADD_BLOCKS(type) at.norm ? add_blocks(type, true, &at, depth / BLOCK) : add_blocks(type, false, &at, depth / BLOCK)
    sums sum = type == Q8_0 ? ADD_BLOCKS(Q8_0) : type == FLOAT16 ? ADD_BLOCKS(FLOAT16) : ADD_BLOCKS(FLOAT32);
    for (int64_t i = 0, rest = depth % BLOCK; i < rest; i += SIMD_LANES) {
        mask8 inside = mask8_first(rest - i);
        f32x8 input = f32x8_load_masked(at.x + i, inside);
        if (at.norm)
            sum.squares += input * input, input *= f32x8_load_masked(at.norm + i, inside);
        sum.first += f32x8_select(inside, load((row){(char *)at.first, type, 1, rest}, i) * input, f32x8_splat(0));
        sum.second += f32x8_select(inside, load((row){(char *)at.second, type, 1, rest}, i) * input, f32x8_splat(0));
    }
    return sum;
}

static __attribute__((noinline)) void compute(const arguments *args, uint32_t token, uint32_t output)
{
    uint32_t outputs = args->outputs, depth = args->depth;
    bool is_gated = args->gate.data;
    row first = row_of(&args->weights, output, depth), x = row_of(&args->x, token, depth);
    row second = is_gated ? row_of(&args->gate, output, depth) : row_of(&args->weights, min(output + 1, outputs - 1), depth);
    if (token == 0) /* Later tokens find them nearer. */
        prefetch_row(first), prefetch_row(second);
    sums sum = dots(first.type, (cursor){first.data, second.data, (float *)x.data, (float *)args->norm.data}, depth);

    f32x8 result = f32x8_splat(f32x8_sum(sum.first)), other = f32x8_splat(f32x8_sum(sum.second));
    if (args->norm.data) {
        f32x8 factor = f32x8_rsqrt(f32x8_sum(sum.squares) * f32x8_reciprocal(f32x8_splat(depth)) + args->epsilon);
        result *= factor, other *= factor;
    }
    result = is_gated ? result * silu(other) : f32x8_select(mask8_first(1), result, other);
    if (args->bias.data)
        result += load(part_of(row_of(&args->bias, token, outputs), output, 2), 0);
    store(part_of(row_of(&args->out, token, outputs), output, is_gated ? 1 : 2), 0, result);
}

int64_t entry_point(const arguments *args, environment *env)
{
    uint32_t shift = !args->gate.data, per_token = (args->outputs + shift) >> shift;
    if (own_minion() == 0) /* for the whole shire */
        prefetch_row(row_of(get_thread_id() ? &args->norm : &args->x, 0, args->depth));
    FOR_MY_ITEMS(item, args->tokens * per_token, env)
        compute(args, item / per_token, item % per_token << shift);
    return 0;
}
