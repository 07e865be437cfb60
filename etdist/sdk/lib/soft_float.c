/* The float instructions that trap on silicon, correctly rounded in every mode.
 * Floats travel as their bits, so no f register is touched. The flags are left alone. */
#include <stdbool.h>
#include <stdint.h>

enum rounding { NEAREST_EVEN, TOWARD_ZERO, DOWN, UP, NEAREST_AWAY };

#define SIGN 0x80000000u
#define INFINITE 0x7F800000u
#define QUIET_NAN 0x7FC00000u
#define HIDDEN_BIT 0x00800000u

/* The value is mantissa * 2^exponent. */
typedef struct {
    uint64_t mantissa;
    int exponent;
} scaled;

static inline scaled normalise(scaled value, uint64_t top_bit)
{
    while (value.mantissa < top_bit >> 8)
        value = (scaled){value.mantissa << 8, value.exponent - 8};
    while (value.mantissa < top_bit)
        value = (scaled){value.mantissa << 1, value.exponent - 1};
    return value;
}

/* Takes the bits of a positive, finite float. The mantissa gets 24 bits. */
static inline scaled unpack(uint32_t magnitude)
{
    if (magnitude < HIDDEN_BIT)
        return normalise((scaled){magnitude, -149}, HIDDEN_BIT);
    return (scaled){magnitude % HIDDEN_BIT + HIDDEN_BIT, (int)(magnitude >> 23) - 150};
}

static inline bool rounds_outward(bool negative, enum rounding mode) { return mode == (negative ? DOWN : UP); }

/* magnitude / 2^shift as a whole number, for a shift above 0. */
static inline uint64_t shift_and_round(uint64_t magnitude, int shift, bool negative, enum rounding mode)
{
    const uint64_t half = 1ULL << 63;
    uint64_t kept = shift < 64 ? magnitude >> shift : 0;
    uint64_t lost = shift <= 64 ? magnitude << (64 - shift) : magnitude != 0;
    if (mode == NEAREST_EVEN)
        return kept + (lost > half || (lost == half && kept % 2));
    if (mode == NEAREST_AWAY)
        return kept + (lost >= half);
    return kept + (lost && rounds_outward(negative, mode));
}

/* The mantissa has its top bit set, and its lowest if anything nonzero lies below that. */
static inline uint32_t pack(uint32_t sign, scaled value, enum rounding mode)
{
    int biased = value.exponent + 63 + 127;
    if (biased >= 0xFF) {
        bool to_infinity = mode == NEAREST_EVEN || mode == NEAREST_AWAY || rounds_outward(sign, mode);
        return sign | (to_infinity ? INFINITE : INFINITE - 1);
    }
    int below_normal = biased < 1 ? 1 - biased : 0;
    uint64_t mantissa = shift_and_round(value.mantissa, 40 + below_normal, sign, mode);
    /* The hidden bit, and any carry out of the mantissa, add to the exponent. */
    return sign | (((uint32_t)(biased + below_normal - 1) << 23) + (uint32_t)mantissa);
}

uint32_t __etdist_exact_quotient(uint32_t dividend, enum rounding mode, uint32_t divisor)
{
    uint32_t sign = (dividend ^ divisor) & SIGN, top = dividend & ~SIGN, bottom = divisor & ~SIGN;
    if (top > INFINITE || bottom > INFINITE || (top == bottom && (top == 0 || top == INFINITE)))
        return QUIET_NAN;
    if (top == INFINITE || bottom == 0)
        return sign | INFINITE;
    if (top == 0 || bottom == INFINITE)
        return sign;

    scaled a = unpack(top), b = unpack(bottom);
    uint64_t widened = a.mantissa << 32, quotient = widened / b.mantissa;
    uint64_t inexact = quotient * b.mantissa != widened;
    int shift = quotient >> 32 ? 31 : 32;
    return pack(sign, (scaled){quotient << shift | inexact, a.exponent - b.exponent - 32 - shift}, mode);
}

uint32_t __etdist_exact_root(uint32_t bits, enum rounding mode)
{
    if (bits == 0 || bits == SIGN || bits == INFINITE)
        return bits;
    if (bits > INFINITE)
        return QUIET_NAN;

    /* An even exponent, and a square whose root has exactly 26 bits. */
    scaled value = unpack(bits);
    int shift = value.exponent % 2 ? 27 : 28;
    uint64_t square = value.mantissa << shift;
    /* Newton's method falls toward the whole root from above. */
    uint64_t root = 1 << 26;
    while (root * root > square)
        root = (root + square / root) / 2;
    uint64_t inexact = root * root != square;
    return pack(0, (scaled){root << 38 | inexact, (value.exponent - shift) / 2 - 38}, mode);
}

static inline uint32_t from_integer(uint32_t sign, uint64_t magnitude, enum rounding mode)
{
    return magnitude ? pack(sign, normalise((scaled){magnitude, 0}, 1ULL << 63), mode) : 0;
}

uint32_t __etdist_s_from_lu(uint64_t value, enum rounding mode) { return from_integer(0, value, mode); }

uint32_t __etdist_s_from_l(int64_t value, enum rounding mode)
{
    return from_integer(value < 0 ? SIGN : 0, value < 0 ? -(uint64_t)value : (uint64_t)value, mode);
}

/* Saturates at the given magnitudes. A NaN counts as too large. */
static inline uint64_t to_integer(uint32_t bits, enum rounding mode, uint64_t most, uint64_t most_negative)
{
    uint32_t magnitude = bits & ~SIGN;
    if (magnitude == 0)
        return 0;
    bool negative = bits & SIGN && magnitude <= INFINITE;
    scaled value = unpack(magnitude);
    uint64_t whole = value.exponent > 40   ? UINT64_MAX
                     : value.exponent >= 0 ? value.mantissa << value.exponent
                                           : shift_and_round(value.mantissa, -value.exponent, negative, mode);
    uint64_t limit = negative ? most_negative : most;
    whole = whole < limit ? whole : limit;
    return negative ? -whole : whole;
}

uint64_t __etdist_lu_from_s(uint32_t bits, enum rounding mode) { return to_integer(bits, mode, UINT64_MAX, 0); }

uint64_t __etdist_l_from_s(uint32_t bits, enum rounding mode)
{
    return to_integer(bits, mode, INT64_MAX, 1ULL << 63);
}

/* Printing a float needs this. The rest of the double arithmetic takes seconds to build. */
uint64_t __extendsfdf2(float narrow)
{
    uint32_t bits = __builtin_bit_cast(uint32_t, narrow), magnitude = bits & ~SIGN;
    uint64_t sign = (uint64_t)(bits & SIGN) << 32;
    if (magnitude == 0)
        return sign;
    if (magnitude >= INFINITE)
        return sign | 0x7FFULL << 52 | (uint64_t)magnitude << 29;
    scaled value = unpack(magnitude);
    return sign | (uint64_t)(value.exponent + 23 + 1023) << 52 | value.mantissa % HIDDEN_BIT << 29;
}
