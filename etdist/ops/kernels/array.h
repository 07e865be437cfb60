/* How the operators see an array: as numbered rows, which they read and write eight elements at a time. */
#pragma once

#include "launch.h"
#include <etdist/simd.h>
#include <etsoc/isa/cacheops.h>

#define INLINE static inline __attribute__((always_inline))

/* BITS16 and FLOAT32 move their bits unchanged, so they also serve to copy the other types. */
typedef enum { FLOAT32, FLOAT16, Q8_0, BITS16 } dtype;

enum { BLOCK = 32, MOST_AXES = 6 };

/* The part of each L2 scratchpad that a kernel may use while it runs. Arrays lie above it. */
enum { WORKSPACE = 0x1000, WORKSPACE_END = 0xC0000 };

#define FIRST_DRAM 0x8000000000

INLINE char *own_scratchpad(uint64_t offset) { return (char *)0xBF800000 + offset; }
INLINE uint32_t own_minion(void) { return get_minion_id() % MINIONS_PER_SHIRE; }

typedef struct {
    uint16_t scale; /* fp16 */
    int8_t weights[BLOCK];
} block;

/* The axes give a row's address, in DRAM or across the scratchpads. They are listed from the
 * innermost, and the outermost has a count of 0. An operand that is left out has no data. */
typedef struct {
    char *data;
    dtype type;
    int32_t step; /* in elements, along a row */
    struct axis {
        uint32_t count;
        int32_t stride; /* in bytes */
    } axes[MOST_AXES];
} array;

typedef struct {
    char *data;
    dtype type;
    int32_t step;
    int64_t length;
} row;

INLINE int64_t bytes_of(dtype type, int64_t elements)
{
    return type == Q8_0 ? elements / BLOCK * (int64_t)sizeof(block) : elements * (type == FLOAT32 ? 4 : 2);
}

INLINE row row_of(const array *from, uint32_t number, int64_t length)
{
    char *data = from->data;
    const struct axis *axis = from->axes;
    for (; axis->count; number /= axis->count, axis++)
        data += (int64_t)(number % axis->count) * axis->stride;
    return (row){data + (int64_t)number * axis->stride, from->type, from->step, length};
}

/* Up to `most` elements, from `begin` on. In Q8_0, that must be the start of a block. */
INLINE row part_of(row whole, int64_t begin, int64_t most)
{
    char *data = whole.data + bytes_of(whole.type, begin * whole.step);
    return (row){data, whole.type, whole.step, min(whole.length - begin, most)};
}

INLINE f32x8 scale_of(const block *from) { return f32x8_from_f16(u32x8_splat(from->scale)); }

/* `column` is a multiple of 8. Lanes beyond the row's end repeat its last element. */
INLINE f32x8 load(row from, int64_t column)
{
    if (from.type == FLOAT32 && from.step == 1 && column + SIMD_LANES <= from.length)
        return f32x8_load((const float *)from.data + column);
    if (from.type == Q8_0) {
        const block *within = (const block *)from.data + column / BLOCK;
        return f32x8_from_i32(i32x8_gather_i8(within->weights + column % BLOCK, i32x8_lane_numbers())) * scale_of(within);
    }
    i32x8 index = i32x8_min(i32x8_lane_numbers() + (int32_t)column, i32x8_splat(from.length - 1)) * from.step;
    if (from.type == FLOAT32)
        return f32x8_gather((const float *)from.data, index);
    u32x8 halves = (u32x8)i32x8_gather_i16((const int16_t *)from.data, index);
    return from.type == FLOAT16 ? f32x8_from_f16(halves) : (f32x8)halves;
}

/* Sets the lanes beyond the row's end to zero, for a sum. */
INLINE f32x8 trimmed(f32x8 values, row from, int64_t column)
{
    if (column + SIMD_LANES <= from.length)
        return values;
    return f32x8_select(mask8_first(from.length - column), values, f32x8_splat(0));
}

#define SCATTER(mnemonic, base, offsets, bits, lanes)                   \
    __asm__ volatile(ETDIST_MASKED("%1", mnemonic " %0, %2(%3)")        \
                     : : "f"(bits), "f"(lanes), "f"(offsets), "r"(base) : "memory")

/* `to` is all that this hart writes of the row. A line that it does not fill may be another
 * hart's too, so its elements go round the caches, which would write back the whole line. */
INLINE void store(row to, int64_t column, f32x8 values)
{
    i32x8 bits = to.type == FLOAT16 ? (i32x8)f32x8_to_f16(values) : (i32x8)values;
    int32_t size = to.type == FLOAT32 ? 4 : 2, own_begin = -(uint64_t)to.data % LINE_BYTES;
    int32_t own_end = to.step == 1 ? own_begin + ((to.length * size - own_begin) & -LINE_BYTES) : 0;
    if (column * size >= own_begin && (column + SIMD_LANES) * size <= own_end) {
        if (size == 4)
            i32x8_store(to.data + column * size, bits);
        else
            i32x8_scatter_i16((int16_t *)to.data + column, i32x8_lane_numbers(), bits);
        return;
    }
    i32x8 offsets = (i32x8_lane_numbers() + (int32_t)column) * (to.step * size);
    mask8 own = (offsets >= own_begin) & (offsets < own_end), shared = mask8_first(to.length - column) & ~own;
    if (size == 4) {
        SCATTER("fscw.ps", to.data, offsets, bits, own);
        SCATTER("fscwg.ps", to.data, offsets, bits, shared);
    } else {
        SCATTER("fsch.ps", to.data, offsets, bits, own);
        SCATTER("fschg.ps", to.data, offsets, bits, shared);
    }
}

/* A hart waits for each of its own misses in turn, but these lines come into the L2 side by side.
 * It passes over a row that is not in DRAM. */
INLINE void prefetch_row(row dense)
{
    enum { MOST_LINES = 16 };
    uint64_t line = (uint64_t)dense.data & -LINE_BYTES, end = (uint64_t)dense.data + bytes_of(dense.type, dense.length);
    for (; line >= FIRST_DRAM && line < end; line += MOST_LINES * LINE_BYTES)
        prefetch_va(false, to_L2, line, min(divide_up(end - line, LINE_BYTES), MOST_LINES) - 1, LINE_BYTES, 0);
}

INLINE void copy_row(row to, row from)
{
    for (int64_t column = 0; column < to.length; column += SIMD_LANES)
        store(to, column, load(from, column));
}

/* Items go round the shires first, and then round the minions, so that a few use many of both. */
INLINE uint32_t first_item(environment *env)
{
    uint32_t in_shire = get_thread_id() * MINIONS_PER_SHIRE + own_minion();
    return in_shire * shire_count(env) + shire_rank(env);
}

#define FOR_MY_ITEMS(item, count, env) \
    for (uint32_t item = first_item(env), harts_ = hart_count(env), count_ = (count); item < count_; item += harts_)
