/* Helpers that are inlined, as in a library of headers. */
#pragma once
#include <stdint.h>

#define INLINE static inline __attribute__((always_inline))

INLINE void put(uint32_t *target, uint32_t value) { *(volatile uint32_t *)target = value; }
INLINE uint32_t get(uint32_t *source) { return *(volatile uint32_t *)source; }
