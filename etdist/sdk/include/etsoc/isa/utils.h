/* Fences, waits and single CSR accesses. */
#pragma once

#include <etdist/base.h>
#include <etsoc/isa/esr_defines.h>
#include <etsoc/isa/fcc.h>
#include <etsoc/isa/flb.h>

#ifdef __cplusplus
#define EXTERN_C extern "C"
#else
#define EXTERN_C
#endif

#define CACHE_LINE_SIZE 64
#define ALIGN(value, unit) (((value) + (unit) - 1) & ~((unit) - 1))

/* A struct that shares its cache lines with nothing: typedef CACHE_STRUCT({ int x; }) name; */
#define CACHE_STRUCT(...) struct __attribute__((aligned(CACHE_LINE_SIZE))) __VA_ARGS__

/* These carry their own semicolon, because kernels write them both with and without one. */
#define ETDIST_STATEMENT(text) __asm__ volatile(text : : : "memory");
#define NOP ETDIST_STATEMENT("nop")
#define FENCE ETDIST_STATEMENT("fence")
#define WFI ETDIST_STATEMENT("wfi")

#define ETDIST_WAIT(event) ETDIST_STATEMENT("csrwi tensor_wait, " #event)
#define WAIT_TENSOR_LOAD_0 ETDIST_WAIT(0)
#define WAIT_TENSOR_LOAD_1 ETDIST_WAIT(1)
#define WAIT_TENSOR_LOAD_L2_0 ETDIST_WAIT(2)
#define WAIT_TENSOR_LOAD_L2_1 ETDIST_WAIT(3)
#define WAIT_PREFETCH_0 ETDIST_WAIT(4)
#define WAIT_PREFETCH_1 ETDIST_WAIT(5)
#define WAIT_CACHEOPS ETDIST_WAIT(6)
#define WAIT_TENSOR_FMA ETDIST_WAIT(7)
#define WAIT_TENSOR_STORE ETDIST_WAIT(8)
#define WAIT_TENSOR_REDUCE ETDIST_WAIT(9)
#define WAIT_TENSOR_QUANT ETDIST_WAIT(10)

ETDIST_INLINE void riscv_fence(void) { FENCE }
ETDIST_INLINE void stall(void) { ETDIST_STATEMENT("csrw stall, zero") }
ETDIST_INLINE void fcc(uint64_t counter) { fcc_consume(counter); }
ETDIST_INLINE uint64_t flb(uint64_t barrier, uint64_t others) { return flbarrier(barrier, others); }

ETDIST_INLINE void tensorwait(uint64_t event) { ETDIST_CSR_WRITE(tensor_wait, event); }
ETDIST_INLINE void tensorcooperation_write(uint64_t value) { ETDIST_CSR_WRITE(tensor_coop, value); }
ETDIST_INLINE void tensormask_write(uint64_t value) { ETDIST_CSR_WRITE(tensor_mask, value); }
ETDIST_INLINE void tensorerror_write(uint64_t value) { ETDIST_CSR_WRITE(tensor_error, value); }
