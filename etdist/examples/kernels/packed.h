/* Packed instructions on all eight lanes of an f register. */
#pragma once

#include <etdist/base.h>

enum { LANES = 8 };

/* The compiler sees lane 0 only. `etdist cc` keeps the other lanes when it moves or spills one. */
typedef float vector;

typedef struct {
    char bytes[4 * LANES];
} vector_memory;

#define UNARY(name, mnemonic)                             \
    ETDIST_INLINE vector name(vector a)                   \
    {                                                     \
        vector result;                                    \
        asm(mnemonic " %0, %1" : "=f"(result) : "f"(a));  \
        return result;                                    \
    }

#define BINARY(name, mnemonic)                                        \
    ETDIST_INLINE vector name(vector a, vector b)                     \
    {                                                                 \
        vector result;                                                \
        asm(mnemonic " %0, %1, %2" : "=f"(result) : "f"(a), "f"(b));  \
        return result;                                                \
    }

BINARY(add, "fadd.ps")
BINARY(subtract, "fsub.ps")
BINARY(multiply, "fmul.ps")
BINARY(maximum, "fmax.ps")
BINARY(add_integers, "fadd.pi")
UNARY(power_of_two, "fexp.ps")
UNARY(reciprocal, "frcp.ps")
UNARY(from_integers, "fcvt.ps.pw")
UNARY(from_halves, "fcvt.ps.f16")
UNARY(to_halves, "fcvt.f16.ps")

ETDIST_INLINE vector multiply_add(vector a, vector b, vector c)
{
    vector result;
    asm("fmadd.ps %0, %1, %2, %3" : "=f"(result) : "f"(a), "f"(b), "f"(c));
    return result;
}

ETDIST_INLINE vector load(const void *from)
{
    vector result;
    asm("flw.ps %0, %1" : "=f"(result) : "m"(*(const vector_memory *)from));
    return result;
}

ETDIST_INLINE void store(void *to, vector value)
{
    asm("fsw.ps %1, %0" : "=m"(*(vector_memory *)to) : "f"(value));
}

ETDIST_INLINE vector broadcast_load(const float *from)
{
    vector result;
    asm("fbc.ps %0, %1" : "=f"(result) : "m"(*from));
    return result;
}

ETDIST_INLINE vector broadcast_bits(uint32_t bits)
{
    vector result;
    asm("fbcx.ps %0, %1" : "=f"(result) : "r"(bits));
    return result;
}

ETDIST_INLINE vector broadcast(float value) { return broadcast_bits(__builtin_bit_cast(uint32_t, value)); }

/* Lane i gets the signed byte at base + offsets[i]. */
ETDIST_INLINE vector gather_bytes(const int8_t *base, vector offsets)
{
    vector result;
    asm("fgb.ps %0, %1(%2)" : "=&f"(result) : "f"(offsets), "r"(base) : "memory");
    return result;
}

/* The low 16 bits of each lane of `first`, then those of `second`. */
ETDIST_INLINE vector pack_low_halves(vector first, vector second)
{
    asm("fpackreph.pi %0, %0\n"
        "fpackreph.pi %1, %1\n"
        "mov.m.x m0, zero, 0x0F\n"
        "fcmovm.ps %0, %0, %1\n"
        "mov.m.x m0, zero, 0xFF"
        : "+&f"(first), "+&f"(second));
    return first;
}

ETDIST_INLINE vector high_halves(vector a)
{
    vector result;
    asm("fsrli.pi %0, %1, 16" : "=f"(result) : "f"(a));
    return result;
}

/* Folds the eight lanes into one number. */
ETDIST_INLINE float fold(vector (*combine)(vector, vector), vector a)
{
    vector swapped;
    uint32_t upper, folded;
    asm("fswizz.ps %0, %1, 0xB1" : "=f"(swapped) : "f"(a));
    a = combine(a, swapped);
    asm("fswizz.ps %0, %1, 0x4E" : "=f"(swapped) : "f"(a));
    a = combine(a, swapped);
    asm("fmvz.x.ps %0, %1, 4" : "=r"(upper) : "f"(a));
    a = combine(a, broadcast_bits(upper));
    asm("fmvz.x.ps %0, %1, 0" : "=r"(folded) : "f"(a));
    return __builtin_bit_cast(float, folded);
}
