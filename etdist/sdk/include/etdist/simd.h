/* Eight-lane types that compile to the chip's packed instructions. See docs/simd.md. */
#pragma once

#include <etdist/base.h>

/* Asks `etdist cc` to keep this file's vectors in f registers. */
__asm__("# etdist simd");

enum { SIMD_LANES = 8 };

typedef float f32x8 __attribute__((vector_size(32)));
typedef int32_t i32x8 __attribute__((vector_size(32)));
typedef uint32_t u32x8 __attribute__((vector_size(32)));

/* What a comparison gives: -1 in a lane that is on, and 0 in one that is off. */
typedef i32x8 mask8;

#define ETDIST_UNARY(result_type, name, operand_type, text)  \
    ETDIST_INLINE result_type name(operand_type a)           \
    {                                                        \
        result_type result;                                  \
        __asm__(text : "=f"(result) : "f"(a));               \
        return result;                                       \
    }

/* Only the lanes of `mask` take part in the instruction. */
#define ETDIST_MASKED(mask, text) "fsetm.pi m0, " mask "; " text "; mov.m.x m0, zero, 0xFF"

/* What float and integer vectors have in common. */
#define ETDIST_VECTOR_FUNCTIONS(vector, scalar)                                                       \
    typedef vector etdist_unaligned_##vector __attribute__((aligned(1), may_alias));                  \
    ETDIST_INLINE vector vector##_splat(scalar a)                                                     \
    {                                                                                                 \
        vector result = {a, a, a, a, a, a, a, a};                                                     \
        return result;                                                                                \
    }                                                                                                 \
    ETDIST_INLINE vector vector##_load(const void *from)                                              \
    {                                                                                                 \
        return *(const etdist_unaligned_##vector *)from;                                              \
    }                                                                                                 \
    ETDIST_INLINE void vector##_store(void *to, vector a) { *(etdist_unaligned_##vector *)to = a; }   \
    ETDIST_INLINE vector vector##_load_masked(const void *from, mask8 mask)                           \
    {                                                                                                 \
        vector result = {0};                                                                          \
        __asm__(ETDIST_MASKED("%1", "flw.ps %0, 0(%2)")                                               \
                : "+f"(result) : "f"(mask), "r"(from) : "memory");                                    \
        return result;                                                                                \
    }                                                                                                 \
    ETDIST_INLINE void vector##_store_masked(void *to, vector a, mask8 mask)                          \
    {                                                                                                 \
        __asm__ volatile(ETDIST_MASKED("%1", "fsw.ps %0, 0(%2)")                                      \
                         : : "f"(a), "f"(mask), "r"(to) : "memory");                                  \
    }                                                                                                 \
    ETDIST_INLINE vector vector##_gather(const scalar *base, i32x8 index)                             \
    {                                                                                                 \
        vector result;                                                                                \
        __asm__("fgw.ps %0, %1(%2)" : "=&f"(result) : "f"(index * 4), "r"(base) : "memory");          \
        return result;                                                                                \
    }                                                                                                 \
    ETDIST_INLINE vector vector##_gather_masked(const scalar *base, i32x8 index, mask8 mask)          \
    {                                                                                                 \
        vector result = {0};                                                                          \
        __asm__(ETDIST_MASKED("%1", "fgw.ps %0, %2(%3)")                                              \
                : "+&f"(result) : "f"(mask), "f"(index * 4), "r"(base) : "memory");                   \
        return result;                                                                                \
    }                                                                                                 \
    ETDIST_INLINE void vector##_scatter(scalar *base, i32x8 index, vector a)                          \
    {                                                                                                 \
        __asm__ volatile("fscw.ps %0, %1(%2)" : : "f"(a), "f"(index * 4), "r"(base) : "memory");      \
    }                                                                                                 \
    ETDIST_INLINE void vector##_scatter_masked(scalar *base, i32x8 index, vector a, mask8 mask)       \
    {                                                                                                 \
        __asm__ volatile(ETDIST_MASKED("%1", "fscw.ps %0, %2(%3)")                                    \
                         : : "f"(a), "f"(mask), "f"(index * 4), "r"(base) : "memory");                \
    }                                                                                                 \
    ETDIST_INLINE vector vector##_select(mask8 mask, vector on, vector off)                           \
    {                                                                                                 \
        vector result;                                                                                \
        __asm__("fcmov.ps %0, %1, %2, %3" : "=f"(result) : "f"(mask), "f"(on), "f"(off));             \
        return result;                                                                                \
    }                                                                                                 \
    ETDIST_INLINE vector vector##_add(vector a, vector b) { return a + b; }                           \
    ETDIST_INLINE vector vector##_min(vector a, vector b) { return ETDIST_MIN_##vector(a, b); }       \
    ETDIST_INLINE vector vector##_max(vector a, vector b) { return ETDIST_MAX_##vector(a, b); }       \
    ETDIST_REDUCTION(vector, scalar, sum, vector##_add)                                               \
    ETDIST_REDUCTION(vector, scalar, reduce_min, vector##_min)                                        \
    ETDIST_REDUCTION(vector, scalar, reduce_max, vector##_max)

/* No instruction moves a lane between the two halves, so lane 4 goes through an x register. */
#define ETDIST_REDUCTION(vector, scalar, name, combine)                           \
    ETDIST_INLINE scalar vector##_##name(vector a)                                \
    {                                                                             \
        a = combine(a, (vector)etdist_swap_neighbours((i32x8)a));                 \
        a = combine(a, (vector)etdist_swap_pairs((i32x8)a));                      \
        return combine(a, (vector)etdist_lane_4((i32x8)a))[0];                    \
    }

ETDIST_UNARY(i32x8, etdist_swap_neighbours, i32x8, "fswizz.ps %0, %1, 0xB1")
ETDIST_UNARY(i32x8, etdist_swap_pairs, i32x8, "fswizz.ps %0, %1, 0x4E")

ETDIST_INLINE i32x8 etdist_lane_4(i32x8 a)
{
    i32x8 result;
    uint64_t lane;
    __asm__("fmvz.x.ps %1, %2, 4; fbcx.ps %0, %1" : "=f"(result), "=r"(lane) : "f"(a));
    return result;
}

#define ETDIST_MIN_f32x8 __builtin_elementwise_minnum
#define ETDIST_MAX_f32x8 __builtin_elementwise_maxnum
#define ETDIST_MIN_i32x8 __builtin_elementwise_min
#define ETDIST_MAX_i32x8 __builtin_elementwise_max
#define ETDIST_MIN_u32x8 __builtin_elementwise_min
#define ETDIST_MAX_u32x8 __builtin_elementwise_max

ETDIST_VECTOR_FUNCTIONS(f32x8, float)
ETDIST_VECTOR_FUNCTIONS(i32x8, int32_t)
ETDIST_VECTOR_FUNCTIONS(u32x8, uint32_t)

/* A constant is made again in each block that uses it, but the optimiser moves this out of loops. */
ETDIST_INLINE f32x8 etdist_constant(float value)
{
    f32x8 result;
    __asm__("fbcx.ps %0, %1" : "=f"(result) : "r"(__builtin_bit_cast(uint32_t, value)));
    return result;
}

/* Masks */

ETDIST_INLINE i32x8 i32x8_lane_numbers(void)
{
    i32x8 numbers = {0, 1, 2, 3, 4, 5, 6, 7};
    __asm__("" : "+f"(numbers)); /* This too is to leave loops. */
    return numbers;
}

/* The first `count` lanes, for the end of an array. A count above 8 gives all of them. */
ETDIST_INLINE mask8 mask8_first(int64_t count)
{
    return i32x8_lane_numbers() < (int32_t)(count < 0 ? 0 : count < SIMD_LANES ? count : (int64_t)SIMD_LANES);
}

ETDIST_INLINE mask8 mask8_from_bits(uint32_t bits) { return (i32x8_splat(bits) >> i32x8_lane_numbers() & 1) != 0; }

/* Bit i is set if lane i is on. */
ETDIST_INLINE uint32_t mask8_bits(mask8 mask)
{
    uint64_t all_masks;
    __asm__(ETDIST_MASKED("%1", "mova.x.m %0") : "=r"(all_masks) : "f"(mask));
    return all_masks & 0xFF;
}

ETDIST_INLINE bool mask8_any(mask8 mask) { return mask8_bits(mask) != 0; }
ETDIST_INLINE bool mask8_all(mask8 mask) { return mask8_bits(mask) == 0xFF; }

/* Narrow integers. The gathers extend the sign, and the scatters keep the low bits. */

#define ETDIST_NARROW_FUNCTIONS(name, scalar, letter)                                                          \
    ETDIST_INLINE i32x8 i32x8_gather_##name(const scalar *base, i32x8 index)                                   \
    {                                                                                                          \
        i32x8 result, offsets = index * (int32_t)sizeof(scalar);                                               \
        __asm__("fg" letter ".ps %0, %1(%2)" : "=&f"(result) : "f"(offsets), "r"(base) : "memory");            \
        return result;                                                                                         \
    }                                                                                                          \
    ETDIST_INLINE void i32x8_scatter_##name(scalar *base, i32x8 index, i32x8 a)                                \
    {                                                                                                          \
        i32x8 offsets = index * (int32_t)sizeof(scalar);                                                       \
        __asm__ volatile("fsc" letter ".ps %0, %1(%2)" : : "f"(a), "f"(offsets), "r"(base) : "memory");        \
    }

ETDIST_NARROW_FUNCTIONS(i8, int8_t, "b")
ETDIST_NARROW_FUNCTIONS(i16, int16_t, "h")

/* Sixteen 16-bit numbers: the low halves of the lanes of `first`, then those of `second`. */
ETDIST_INLINE u32x8 u32x8_pack_low_halves(u32x8 first, u32x8 second)
{
    u32x8 low, high;
    __asm__("fpackreph.pi %0, %2; fpackreph.pi %1, %3;"
            "mov.m.x m0, zero, 0x0F; fcmovm.ps %0, %0, %1; mov.m.x m0, zero, 0xFF"
            : "=&f"(low), "=f"(high) : "f"(first), "f"(second));
    return low;
}

/* Conversions. A cast between vector types keeps the bits instead. */

ETDIST_INLINE f32x8 f32x8_from_i32(i32x8 a) { return __builtin_convertvector(a, f32x8); }
ETDIST_UNARY(i32x8, i32x8_truncate, f32x8, "fcvt.pw.ps %0, %1, rtz")
ETDIST_UNARY(i32x8, i32x8_round, f32x8, "fcvt.pw.ps %0, %1, rne")

/* An fp16 number lies in the low half of its lane. */
ETDIST_UNARY(f32x8, f32x8_from_f16, u32x8, "fcvt.ps.f16 %0, %1")
ETDIST_UNARY(u32x8, f32x8_to_f16, f32x8, "fcvt.f16.ps %0, %1")

ETDIST_INLINE f32x8 f32x8_load_f16(const void *from)
{
    return f32x8_from_f16((u32x8)i32x8_gather_i16((const int16_t *)from, i32x8_lane_numbers()));
}

ETDIST_INLINE void f32x8_store_f16(void *to, f32x8 a)
{
    i32x8_scatter_i16((int16_t *)to, i32x8_lane_numbers(), (i32x8)f32x8_to_f16(a));
}

/* Arithmetic */

ETDIST_INLINE f32x8 f32x8_fma(f32x8 a, f32x8 b, f32x8 c) { return __builtin_elementwise_fma(a, b, c); }
ETDIST_INLINE f32x8 f32x8_abs(f32x8 a) { return __builtin_elementwise_abs(a); }
ETDIST_UNARY(f32x8, f32x8_floor, f32x8, "fround.ps %0, %1, rdn")
ETDIST_UNARY(f32x8, f32x8_ceil, f32x8, "fround.ps %0, %1, rup")
ETDIST_UNARY(f32x8, f32x8_round, f32x8, "fround.ps %0, %1, rne")

/* Approximations. They hold asm, which -ffast-math cannot rearrange. */

ETDIST_UNARY(f32x8, f32x8_reciprocal, f32x8, "frcp.ps %0, %1")
ETDIST_UNARY(f32x8, f32x8_exp2, f32x8, "fexp.ps %0, %1")
ETDIST_UNARY(f32x8, f32x8_log2, f32x8, "flog.ps %0, %1")

/* c - a b, rounded once. */
ETDIST_INLINE f32x8 etdist_remainder(f32x8 a, f32x8 b, f32x8 c)
{
    f32x8 result;
    __asm__("fnmsub.ps %0, %1, %2, %3" : "=f"(result) : "f"(a), "f"(b), "f"(c));
    return result;
}

/* guess + a b. A guess of zero or infinity makes that NaN, and is right as it stands. */
ETDIST_INLINE f32x8 etdist_corrected(f32x8 guess, f32x8 a, f32x8 b)
{
    f32x8 result, is_number;
    __asm__("fmadd.ps %0, %3, %4, %2; feq.ps %1, %0, %0; fcmov.ps %0, %1, %0, %2"
            : "=&f"(result), "=&f"(is_number) : "f"(guess), "f"(a), "f"(b));
    return result;
}

ETDIST_INLINE f32x8 f32x8_log(f32x8 a) { return f32x8_log2(a) * etdist_constant(0x1.62e430p-1f); }

ETDIST_INLINE f32x8 f32x8_exp(f32x8 a)
{
    f32x8 exponent = a * etdist_constant(0x1.715476p+0f), power = f32x8_exp2(exponent);
    /* What is left of `a` after exponent * ln 2, with ln 2 in two parts. */
    f32x8 rest = etdist_remainder(exponent, etdist_constant(0x1.62e430p-1f), a);
    return etdist_corrected(power, power, etdist_remainder(exponent, etdist_constant(-0x1.05c610p-29f), rest));
}

ETDIST_INLINE f32x8 f32x8_rsqrt(f32x8 a)
{
    f32x8 guess = __builtin_elementwise_copysign(f32x8_exp2(f32x8_log2(a) * etdist_constant(-0.5f)), a);
    return etdist_corrected(guess, guess * etdist_constant(0.5f), etdist_remainder(a * guess, guess, etdist_constant(1)));
}

ETDIST_INLINE f32x8 f32x8_sqrt(f32x8 a)
{
    f32x8 inverse = f32x8_exp2(f32x8_log2(a) * etdist_constant(-0.5f)), guess = a * inverse;
    f32x8 root = f32x8_fma(guess, etdist_remainder(guess, inverse, etdist_constant(1)) * etdist_constant(0.5f), guess);
    /* Zero and infinity are their own roots, and the steps above make NaN of them. */
    return f32x8_select((a == 0) | ((i32x8)a == 0x7F800000), a, root);
}
