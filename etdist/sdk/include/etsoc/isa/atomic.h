/* Atomics. Local ones act on the shire's L2 and global ones on L3; both go around L1.
 * Those that modify return the old value.
 *
 *   atomic_{load,store}[_signed]_{local,global}_{8,16,32,64}
 *   atomic_{exchange,add,add_signed,and,or,compare_and_exchange}_{local,global}_{32,64} */
#pragma once

#include <etdist/base.h>

#define ETDIST_MODIFY(name, type, mnemonic)                                                  \
    ETDIST_INLINE type name(volatile type *address, type operand)                            \
    {                                                                                        \
        type old;                                                                            \
        __asm__ volatile(mnemonic " %0, %1, (%2)" : "=r"(old) : "r"(operand), "r"(address) : "memory"); \
        return old;                                                                          \
    }

#define ETDIST_COMPARE_AND_EXCHANGE(name, type, mnemonic)                         \
    ETDIST_INLINE type name(volatile type *address, type expected, type desired)  \
    {                                                                             \
        type old;                                                                 \
        register type in_x31 __asm__("x31") = expected;                           \
        __asm__ volatile(mnemonic " %0, %1, (%2)"                                 \
                         : "=r"(old)                                              \
                         : "r"(desired), "r"(address), "r"(in_x31)                \
                         : "memory");                                             \
        return old;                                                               \
    }

#define ETDIST_LOAD(name, type, mnemonic)                                                 \
    ETDIST_INLINE type name(const volatile type *address)                                 \
    {                                                                                     \
        type value;                                                                       \
        __asm__ volatile(mnemonic " %0, zero, (%1)" : "=r"(value) : "r"(address) : "memory"); \
        return value;                                                                     \
    }

/* No instruction loads less than a word atomically. */
#define ETDIST_LOAD_PART(name, type, load_word)                                           \
    ETDIST_INLINE type name(const volatile type *address)                                 \
    {                                                                                     \
        uintptr_t within = (uintptr_t)address % 4;                                        \
        return (type)(load_word((const volatile uint32_t *)((uintptr_t)address - within)) >> 8 * within); \
    }

#define ETDIST_STORE(name, type, prefix)                                               \
    ETDIST_INLINE void name(volatile type *address, type value)                        \
    {                                                                                  \
        __asm__ volatile(prefix " %0, (%1)" : : "r"(value), "r"(address) : "memory");  \
    }

#define ETDIST_WORD_ATOMICS(scope, bits, suffix)                                                  \
    ETDIST_LOAD(atomic_load_##scope##_##bits, uint##bits##_t, "amoor" suffix)                     \
    ETDIST_LOAD(atomic_load_signed_##scope##_##bits, int##bits##_t, "amoor" suffix)               \
    ETDIST_STORE(atomic_store_##scope##_##bits, uint##bits##_t, "amoswap" suffix " zero,")        \
    ETDIST_STORE(atomic_store_signed_##scope##_##bits, int##bits##_t, "amoswap" suffix " zero,")  \
    ETDIST_MODIFY(atomic_exchange_##scope##_##bits, uint##bits##_t, "amoswap" suffix)             \
    ETDIST_MODIFY(atomic_add_##scope##_##bits, uint##bits##_t, "amoadd" suffix)                   \
    ETDIST_MODIFY(atomic_add_signed_##scope##_##bits, int##bits##_t, "amoadd" suffix)             \
    ETDIST_MODIFY(atomic_and_##scope##_##bits, uint##bits##_t, "amoand" suffix)                   \
    ETDIST_MODIFY(atomic_or_##scope##_##bits, uint##bits##_t, "amoor" suffix)                     \
    ETDIST_COMPARE_AND_EXCHANGE(atomic_compare_and_exchange_##scope##_##bits, uint##bits##_t,     \
                                "amocmpswap" suffix)

#define ETDIST_PART_ATOMICS(scope, bits, store)                                                   \
    ETDIST_LOAD_PART(atomic_load_##scope##_##bits, uint##bits##_t, atomic_load_##scope##_32)      \
    ETDIST_LOAD_PART(atomic_load_signed_##scope##_##bits, int##bits##_t, atomic_load_##scope##_32) \
    ETDIST_STORE(atomic_store_##scope##_##bits, uint##bits##_t, store)                            \
    ETDIST_STORE(atomic_store_signed_##scope##_##bits, int##bits##_t, store)

ETDIST_WORD_ATOMICS(local, 32, "l.w")
ETDIST_WORD_ATOMICS(local, 64, "l.d")
ETDIST_WORD_ATOMICS(global, 32, "g.w")
ETDIST_WORD_ATOMICS(global, 64, "g.d")
ETDIST_PART_ATOMICS(local, 8, "sbl")
ETDIST_PART_ATOMICS(local, 16, "shl")
ETDIST_PART_ATOMICS(global, 8, "sbg")
ETDIST_PART_ATOMICS(global, 16, "shg")
