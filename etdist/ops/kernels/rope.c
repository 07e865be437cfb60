/* Rotary position embedding: pair i of the token at position p turns by p / base^(i / pairs). */
#include "array.h"
#include <math.h>

enum { SPAN = WORDS_PER_LINE };

typedef struct {
    array out_x, out_y, x, y; /* the two halves of each pair */
    uint32_t rows, pairs, tokens, first_position;
    float base;
} arguments;

/* sin(angle + shift pi), to about 1e-7. Pi is taken off in two parts, and a Taylor series does the rest. */
INLINE f32x8 sine(f32x8 angle, float shift)
{
    f32x8 half_turns = f32x8_round(angle * 0x1.45f306p-2f + shift), taken = shift - half_turns;
    f32x8 x = f32x8_fma(taken, f32x8_splat(-0x1.777a5cp-24f), f32x8_fma(taken, f32x8_splat(0x1.921fb6p+1f), angle)), s = x * x;
    f32x8 series = -1.f / 6 + s * (1.f / 120 + s * (-1.f / 5040 + s * (1.f / 362880 - s * (1.f / 39916800))));
    return (f32x8)((i32x8)(x + x * s * series) ^ i32x8_round(half_turns) << 31);
}

int64_t entry_point(const arguments *args, environment *env)
{
    uint32_t pairs = args->pairs, pieces = divide_up(pairs, SPAN);
    FOR_MY_ITEMS(item, args->rows * pieces, env) {
        uint32_t number = item / pieces, begin = item % pieces * SPAN;
        float position = args->first_position + number % args->tokens, decay = -log2f(args->base) / pairs;
        row x = part_of(row_of(&args->x, number, pairs), begin, SPAN);
        row y = part_of(row_of(&args->y, number, pairs), begin, SPAN);
        row out_x = part_of(row_of(&args->out_x, number, pairs), begin, SPAN);
        row out_y = part_of(row_of(&args->out_y, number, pairs), begin, SPAN);
        for (int32_t column = 0; column < x.length; column += SIMD_LANES) {
            f32x8 old_x = load(x, column), old_y = load(y, column);
            f32x8 angles = position * f32x8_exp2(decay * f32x8_from_i32(i32x8_lane_numbers() + (int32_t)(begin + column)));
            f32x8 sines = sine(angles, 0), cosines = sine(angles, 0.5f);
            store(out_x, column, old_x * cosines - old_y * sines);
            store(out_y, column, old_y * cosines + old_x * sines);
        }
    }
    return 0;
}
