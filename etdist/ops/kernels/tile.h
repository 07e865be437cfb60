/* Matrix tiles on the tensor unit. Only hart 0 of a minion has one. */
#pragma once

#include "launch.h"
#include <etdist/float_registers.h>
#include <etsoc/isa/tensors.h>

/* A result tile is up to 16 rows of 16 words. Row i lies in registers f[2i] and f[2i + 1]. */
enum { TILE = 16 };

/* By erratum 1.29, a float product may go wrong with 4 rows of A, and through TenB with fewer too. */
enum { SAFE_ROWS = 5 };

typedef enum { FP32 = 0, FP16 = 1, INT8 = 3 } element;
typedef enum { PLAIN = 0, INTERLEAVE_8 = 1, INTERLEAVE_16 = 2, TRANSPOSE_16 = 6, TRANSPOSE_WORDS = 7 } transform;

static inline uint64_t element_bytes(element type) { return type == FP32 ? 4 : type == FP16 ? 2 : 1; }

/* Starts to fill lines of the L1 scratchpad. wait_for_loads() ends it. */
static inline void load_lines(uint64_t first, uint64_t count, transform how, const void *from, uint64_t stride)
{
    uint64_t address = (uint64_t)from;
    tensor_load(false, false, first, how, false, address, address % LINE_BYTES / 16, count - 1, stride, 0);
}

static inline void wait_for_loads(void) { tensor_wait(TENSOR_LOAD_WAIT_0); }

/* Adds A B to the result tile. A takes a scratchpad line per row, and B one per word of A's rows. */
static inline void multiply_lines(element type, uint64_t a_line, uint64_t a_rows, uint64_t b_line,
                                  uint64_t b_lines, bool is_first, bool is_last)
{
    tensor_fma(false, TILE / 4 - 1, a_rows - 1, b_lines - 1, 0, type == INT8 && is_last, false, false,
               false, b_line, a_line, type, is_first);
    tensor_wait(TENSOR_FMA_WAIT);
}

/* Sets the result tile to `rows` rows of A times 16 columns of B. Strides are in bytes. */
static inline void multiply_tile(element type, const char *a, uint64_t a_stride, const char *b,
                                 uint64_t b_stride, uint64_t rows, uint64_t depth)
{
    enum { A_LINE = 0, B_LINE = TILE };
    uint64_t size = element_bytes(type), step = LINE_BYTES / size;
    transform b_layout = type == FP32 ? PLAIN : type == FP16 ? INTERLEAVE_16 : INTERLEAVE_8;
    for (uint64_t k = 0; k < depth; k += step) {
        uint64_t b_lines = min(depth - k, step) * size / 4;
        load_lines(A_LINE, rows, PLAIN, a + k * size, a_stride);
        load_lines(B_LINE, b_lines, b_layout, b + k * b_stride, b_stride);
        wait_for_loads();
        multiply_lines(type, A_LINE, rows, B_LINE, b_lines, k == 0, k + step >= depth);
    }
}

#define COPY_ROW(row, left, right)                                               \
    if (rows > row)                                                              \
    asm volatile("fsq2 f" #left ", 0(%0)\n fsq2 f" #right ", 32(%0)" : : "r"(to[row]) : "memory")

/* Copies the result tile with plain stores, so that this hart can read it back through its L1. */
static inline __attribute__((always_inline)) void copy_tile(float to[][TILE], uint64_t rows)
{
    COPY_ROW(0, 0, 1);    COPY_ROW(1, 2, 3);    COPY_ROW(2, 4, 5);    COPY_ROW(3, 6, 7);
    COPY_ROW(4, 8, 9);    COPY_ROW(5, 10, 11);  COPY_ROW(6, 12, 13);  COPY_ROW(7, 14, 15);
    COPY_ROW(8, 16, 17);  COPY_ROW(9, 18, 19);  COPY_ROW(10, 20, 21); COPY_ROW(11, 22, 23);
    COPY_ROW(12, 24, 25); COPY_ROW(13, 26, 27); COPY_ROW(14, 28, 29); COPY_ROW(15, 30, 31);
}
