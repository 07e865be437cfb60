/* Activation functions, on eight lanes. */
#pragma once

#include <etdist/simd.h>

static inline f32x8 sigmoid(f32x8 x) { return f32x8_reciprocal(1 + f32x8_exp(-x)); }
static inline f32x8 silu(f32x8 x) { return x * sigmoid(x); }

/* The tail of the normal distribution is formula 26.2.17 of Abramowitz and Stegun, good to 1e-7. */
static inline f32x8 gelu(f32x8 x)
{
    f32x8 t = f32x8_reciprocal(1 + 0.2316419f * f32x8_abs(x));
    f32x8 series = t * (0.319381530f + t * (-0.356563782f + t * (1.781477937f + t * (-1.821255978f + t * 1.330274429f))));
    f32x8 tail = 0.39894228f * f32x8_exp(-0.5f * x * x) * series;
    return x * f32x8_select(x < 0, tail, 1 - tail);
}

/* (1 + tanh u) / 2 is the sigmoid of 2u. */
static inline f32x8 gelu_tanh(f32x8 x) { return x * sigmoid(1.59576912f * (x + 0.044715f * x * x * x)); }
