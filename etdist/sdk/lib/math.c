/* Elementary functions in float arithmetic, most from the chip's base-2 approximations.
 * As in all of the chip's arithmetic, a subnormal input or result counts as zero.
 * The series' coefficients come from Chebyshev interpolation over their ranges. */
#include <math.h>
#include <stdbool.h>
#include <stdint.h>

/* A kernel may bring its own version of any one of them. */
#define REPLACEABLE __attribute__((weak))

/* The kernel may have turned lane 0 off. */
#define ON_LANE_0(mnemonic, x)                                                            \
    ({                                                                                    \
        float result;                                                                     \
        uint64_t masks;                                                                   \
        __asm__("mova.x.m %1; mov.m.x m0, zero, 1; " mnemonic " %0, %2; mova.m.x %1"      \
                : "=f"(result), "=&r"(masks) : "f"(x));                                   \
        result;                                                                           \
    })

#define LOG2_E 0x1.715476p+0f
#define fma __builtin_fmaf
#pragma clang fp contract(off)

/* The sum of two floats, which has about twice the precision of one. */
typedef struct {
    float high, low;
} pair;

static const pair LN_2 = {0x1.62e430p-1f, -0x1.05c610p-29f};
static const pair LOG10_2 = {0x1.344136p-2f, -0x1.ec10c0p-27f};
static const pair LOG2_10 = {0x1.a934f0p+1f, 0x1.2f346ep-24f};
static const pair TWICE_LOG2_E = {2 * LOG2_E, 0x1.4ae0c0p-25f};

static inline uint32_t bits_of(float x) { return __builtin_bit_cast(uint32_t, x); }
static inline float float_of(uint32_t bits) { return __builtin_bit_cast(float, bits); }
static inline bool is_positive_normal(float x) { return __builtin_isfpclass(x, __FPCLASS_POSNORMAL); }

/* Whatever the kernel's rounding mode is. */
static inline int32_t nearest(float x)
{
    int32_t whole;
    __asm__("fcvt.w.s %0, %1, rne" : "=r"(whole) : "f"(x));
    return whole;
}

static inline pair times(pair a, float b)
{
    float high = a.high * b;
    return (pair){high, fma(a.low, b, fma(a.high, b, -high))};
}

static inline pair product(pair a, pair b)
{
    pair most = times(a, b.high);
    return (pair){most.high, fma(a.high, b.low, most.low)};
}

/* Exact if `larger` is zero or has the larger exponent. */
static inline pair sum(float larger, float smaller)
{
    float high = larger + smaller;
    return (pair){high, larger - high + smaller};
}

static inline float exponential(float x)
{
    float exponent = x * LOG2_E, power = ON_LANE_0("fexp.ps", exponent);
    /* Rounding the exponent left this much of x out, and e^rest is nearly 1 + rest. */
    float rest = fma(-exponent, LN_2.low, fma(-exponent, LN_2.high, x));
    return is_positive_normal(power) ? fma(power, rest, power) : power;
}

/* For a positive, normal x = 2^k m, with m near 1: k + 2 log2(e) atanh((m - 1) / (m + 1)). */
static inline pair precise_log2(float x)
{
    int32_t k = (int32_t)(bits_of(x) - bits_of((float)M_SQRT1_2)) >> 23;
    float m = float_of(bits_of(x) - ((uint32_t)k << 23)), above = m - 1;
    float inverse = ON_LANE_0("frcp.ps", m + 1), ratio = above * inverse;
    float ratio_low = fma(-ratio, above, fma(-2, ratio, above)) * inverse;
    float square = ratio * ratio;
    float series = fma(square, fma(square, fma(square, 0.11524116f, 0.14281118f), 0.20000008f), 1.0f / 3);
    pair atanh = sum(ratio, fma(ratio * square, series, fma(square, ratio_low, ratio_low)));
    pair fraction = product(atanh, TWICE_LOG2_E), whole = sum(k, fraction.high);
    return (pair){whole.high, whole.low + fraction.low};
}

/* A series, because fexp.ps rounds toward zero, and 10^2 must not come out below 100. */
static inline float precise_exp2(pair x)
{
    if (!(__builtin_fabsf(x.high) < 130))
        return ON_LANE_0("fexp.ps", x.high);
    int32_t k = nearest(x.high), half = k >> 1;
    pair y = times(LN_2, x.high - k);
    y = sum(y.high, fma(x.low, LN_2.high, y.low));
    float r = y.high;
    float tail = fma(r, fma(r, fma(r, 0.00019874406f, 0.0013918718f), 0.008333328f), 0.041666623f);
    float curve = fma(r, fma(r, tail, 1.0f / 6), 0.5f);
    pair start = sum(1, r);
    float power = start.high + fma(r * r, curve, fma(y.low, start.high, start.low));
    /* In two steps, since 2^128 is no float. */
    return power * float_of((uint32_t)(half + 127) << 23) * float_of((uint32_t)(k - half + 127) << 23);
}

REPLACEABLE float sqrtf(float x) { return __builtin_elementwise_sqrt(x); }
REPLACEABLE float exp2f(float x) { return ON_LANE_0("fexp.ps", x); }
REPLACEABLE float log2f(float x) { return ON_LANE_0("flog.ps", x); }
REPLACEABLE float expf(float x) { return exponential(x); }
REPLACEABLE float exp10f(float x) { return precise_exp2(times(LOG2_10, x)); }

/* ln 2 as a float is a little high, which offsets some of what flog.ps cuts off. */
REPLACEABLE float logf(float x) { return ON_LANE_0("flog.ps", x) * LN_2.high; }

REPLACEABLE float log10f(float x)
{
    if (!is_positive_normal(x))
        return ON_LANE_0("flog.ps", x);
    pair result = product(precise_log2(x), LOG10_2);
    return result.high + result.low;
}

REPLACEABLE float powf(float x, float y)
{
    float sign = 1;
    if (!is_positive_normal(x) || !__builtin_isfinite(y)) {
        float size = __builtin_fabsf(x);
        if (y == 0 || x == 1 || (size == 1 && __builtin_isinf(y)))
            return 1;
        bool is_large = !(__builtin_fabsf(y) < 0x1p24f), is_whole = is_large || (int32_t)y == y;
        if (__builtin_signbit(x) && is_whole && !is_large && (int32_t)y % 2)
            sign = -1;
        if (!is_positive_normal(size) || !__builtin_isfinite(y))
            return sign * ON_LANE_0("fexp.ps", y * ON_LANE_0("flog.ps", size));
        if (!is_whole)
            return NAN;
        x = size;
    }
    return sign * precise_exp2(times(precise_log2(x), y));
}

REPLACEABLE float tanhf(float x)
{
    float size = __builtin_fabsf(x), square = x * x, result;
    if (size < 0.75f) {
        float tail = fma(square, fma(square, 0.0019092822f, -0.007933466f), 0.021615125f);
        float series = fma(square, fma(square, fma(square, tail, -0.053935807f), 0.13333179f), -0.3333333f);
        result = fma(size * square, series, size);
    } else {
        result = fma(-2, ON_LANE_0("frcp.ps", ON_LANE_0("fexp.ps", size * (2 * LOG2_E)) + 1), 1);
    }
    return __builtin_copysignf(result, x);
}

/* Three floats hold enough of pi / 2 for angles below this. */
#define LARGEST_ANGLE 0x1p15f

/* The sine of x plus some quarter turns. */
static inline float turned_sine(float x, int32_t quarters)
{
    int32_t k = nearest(x * (float)M_2_PI);
    float r = fma(-k, -0x1.ee59dap-50f, fma(-k, -0x1.777a5cp-25f, fma(-k, 0x1.921fb6p+0f, x)));
    float square = r * r, result;
    quarters += k;
    if (quarters & 1) {
        float series = fma(square, fma(square, 2.4542564e-05f, -0.0013888278f), 0.041666664f);
        result = fma(square, fma(square, series, -0.5f), 1);
    } else {
        result = fma(r * square, fma(square, fma(square, -0.00019582524f, 0.008332723f), -0.16666664f), r);
    }
    return quarters & 2 ? -result : result;
}

REPLACEABLE float sinf(float x)
{
    return x == 0 ? x : __builtin_fabsf(x) < LARGEST_ANGLE ? turned_sine(x, 0) : (float)sin(x);
}

REPLACEABLE float cosf(float x) { return __builtin_fabsf(x) < LARGEST_ANGLE ? turned_sine(x, 1) : (float)cos(x); }
