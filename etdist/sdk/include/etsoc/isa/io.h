/* Volatile accesses by address. In DRAM they still go through L1. */
#pragma once

#include <etdist/base.h>

#define ETDIST_DEFINE_IO(bits)                                                                          \
    ETDIST_INLINE uint##bits##_t ioread##bits(uintptr_t address) { return *(volatile uint##bits##_t *)address; } \
    ETDIST_INLINE void iowrite##bits(uintptr_t address, uint##bits##_t value) { *(volatile uint##bits##_t *)address = value; }

ETDIST_DEFINE_IO(8)
ETDIST_DEFINE_IO(16)
ETDIST_DEFINE_IO(32)
ETDIST_DEFINE_IO(64)

ETDIST_INLINE void iormw32(uintptr_t address, uint32_t set_bits) { iowrite32(address, ioread32(address) | set_bits); }

/* Copies 256 bits, whatever m0 holds. */
ETDIST_INLINE void memcpy256(uintptr_t target, uintptr_t source)
{
    float carrier;
    __asm__ volatile("flq2 %0, 0(%1); fsq2 %0, 0(%2)" : "=f"(carrier) : "r"(source), "r"(target) : "memory");
}
