/* What every SDK header builds on. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* nodebug: a fault or race inside a wrapper is reported at the kernel's own line. */
#define ETDIST_TRANSPARENT __attribute__((always_inline, unused, nodebug))
#define ETDIST_INLINE static inline ETDIST_TRANSPARENT

#ifdef __cplusplus
#define ETDIST_EXTERN extern "C"
#else
#define ETDIST_EXTERN extern
#endif

/* The low `width` bits of a value, moved up to bit `shift`. */
#define ETDIST_FIELD(value, width, shift) (((uint64_t)(value) & ((1ULL << (width)) - 1)) << (shift))

/* Bits 47:6 of an address or stride. */
#define ETDIST_LINE(address) ((uint64_t)(address) & 0xFFFFFFFFFFC0ULL)

#define ETDIST_CSR_READ(csr)                                  \
    __extension__({                                           \
        uint64_t etdist_read_;                                \
        __asm__ volatile("csrr %0, " #csr : "=r"(etdist_read_)); \
        etdist_read_;                                         \
    })

#define ETDIST_CSR_WRITE(csr, value) \
    __asm__ volatile("csrw " #csr ", %0" : : "r"((uint64_t)(value)) : "memory")

/* Tensor and cache operations take a second operand from x31. */
#define ETDIST_CSR_WRITE_WITH_X31(csr, value, second)                                        \
    do {                                                                                     \
        uint64_t etdist_value_ = (value);                                                    \
        register uint64_t etdist_x31_ __asm__("x31") = (second);                             \
        __asm__ volatile("csrw " #csr ", %0" : : "r"(etdist_value_), "r"(etdist_x31_) : "memory"); \
    } while (0)

#define ETDIST_STRIDE_AND_ID(stride, id) (ETDIST_LINE(stride) | ETDIST_FIELD(id, 1, 0))
