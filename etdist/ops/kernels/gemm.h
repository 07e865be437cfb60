/* C = alpha A B + beta C on the tensor units, for any m, n and k, and a batch of such products.
 *
 * A shire computes a patch of 4 x 8 tiles of C, one in each minion. Its second harts fetch the next
 * slice of k into the L2 scratchpad while its first harts multiply the last. */
#pragma once

#include "array.h"
#include "tile.h"
#include <etsoc/isa/barriers.h>

/* A and B are both fp32, or both fp16 with an even k. Each of their rows starts on a cache line. */
typedef struct {
    array c, a, b;
    uint32_t batch, m, n, k;
    float alpha, beta;
} product;

enum { TILES_DOWN = 4, TILES_ACROSS = 8, PATCH_ROWS = TILES_DOWN * TILE, PATCH_COLUMNS = TILES_ACROSS * TILE };
enum { SLICE_LINES = 16 }; /* of each row of A */
/* Shires work down a band of patches, whose part of B stays in the L3. A narrow band would keep to
 * a few banks of DRAM, if rows are a power of two apart. */
enum { BAND_BYTES = 16 << 20, NARROWEST_BAND = 4 };

/* A slice holds the rows of A and then those of B. Each row has a spare line, to change its bank. */
enum { A_PITCH = (SLICE_LINES + 1) * LINE_BYTES, B_START = PATCH_ROWS * A_PITCH };
enum { SLICE_BYTES = (WORKSPACE_END - WORKSPACE) / 2 };

typedef struct {
    uint32_t a_row, b_row, c_row, column; /* where it starts */
    uint32_t rows, columns;
} patch;

INLINE uint32_t b_pitch(uint32_t size) { return PATCH_COLUMNS * size + LINE_BYTES; }
INLINE uint32_t padded(uint32_t rows) { return (rows - 1) % TILE < SAFE_ROWS ? rows / TILE * TILE + SAFE_ROWS : rows; }
INLINE uint32_t slice_at(uint32_t turn) { return WORKSPACE + turn % 2 * SLICE_BYTES; }

/* Here the first harts have finished with one slice, and the second harts have fetched the next. */
INLINE void swap_slices(void) { shire_barrier(0, FCC_0, HARTS_PER_SHIRE, UINT32_MAX, UINT32_MAX); }

static patch patch_of(const product *p, uint32_t number)
{
    uint32_t down = divide_up(p->m, PATCH_ROWS), across = divide_up(p->n, PATCH_COLUMNS);
    uint32_t matrix = number / (down * across), within = number % (down * across);
    uint32_t fits = BAND_BYTES / PATCH_COLUMNS / bytes_of(p->b.type, 1) / (p->k ? p->k : 1);
    uint32_t full = min(across, fits < NARROWEST_BAND ? NARROWEST_BAND : fits);
    uint32_t band = within / (down * full), rest = within % (down * full), width = min(across - band * full, full);
    uint32_t row = rest / width * PATCH_ROWS, column = (band * full + rest % width) * PATCH_COLUMNS;
    return (patch){.a_row = matrix * p->m + row, .b_row = matrix * p->k, .c_row = matrix * p->m + row, .column = column,
                   .rows = min(p->m - row, PATCH_ROWS), .columns = min(p->n - column, PATCH_COLUMNS)};
}

/* Hart 1 */

/* It repeats the last row for a tile that has too few. */
INLINE void fetch_rows(uint32_t to, uint32_t pitch, const array *from, uint32_t first, uint32_t rows, uint32_t skip, uint32_t bytes)
{
    for (uint32_t i = own_minion(), count = padded(rows); i < count; i += MINIONS_PER_SHIRE) {
        uint64_t address = (uint64_t)row_of(from, first + min(i, rows - 1), 0).data + skip;
        et_tensor_load_l2scp_conf_t fetch = {false, (to + i * pitch) / LINE_BYTES, address, (bytes - 1) / LINE_BYTES, LINE_BYTES, 0};
        et_tensor_load_l2scp(&fetch);
    }
}

static __attribute__((noinline)) uint32_t fetch_patch(const product *p, patch at, uint32_t turn)
{
    uint32_t size = bytes_of(p->a.type, 1), most = SLICE_LINES * LINE_BYTES / size;
    for (uint32_t k = 0; k < p->k; k += most, turn++) {
        uint32_t depth = min(p->k - k, most);
        fetch_rows(slice_at(turn), A_PITCH, &p->a, at.a_row, at.rows, k * size, depth * size);
        fetch_rows(slice_at(turn) + B_START, b_pitch(size), &p->b, at.b_row + k, depth, at.column * size, at.columns * size);
        WAIT_TENSOR_LOAD_L2_0
        swap_slices();
    }
    return turn;
}

/* Hart 0 */

/* Adds one slice to the tile. The minions of a neighbourhood share each load of A. */
INLINE void multiply_slice(element type, const char *a, const char *b, uint32_t rows, uint32_t depth, bool is_first)
{
    enum { B_LINE = 2 * TILE };
    uint32_t size = element_bytes(type), step = LINE_BYTES / size;
    for (uint32_t k = 0, a_line = 0; k < depth; k += step, a_line ^= TILE, a += LINE_BYTES, b += step * b_pitch(size)) {
        uint32_t b_lines = min(depth - k, step) * size / 4;
        tensor_load(false, true, a_line, PLAIN, false, (uint64_t)a, 0, rows - 1, A_PITCH, 0);
        if (type == FP32) {
            tensor_load_setup_b(false, (uint64_t)b, b_lines - 1, b_pitch(size), 1);
        } else { /* TenB cannot interleave, so B takes lines that the last product is still reading. */
            WAIT_TENSOR_FMA
            load_lines(B_LINE, b_lines, INTERLEAVE_16, b, b_pitch(size));
        }
        wait_for_loads();
        tensor_fma(false, TILE / 4 - 1, rows - 1, b_lines - 1, 0, false, false, false, type == FP32, B_LINE, a_line, type, is_first && !k);
    }
    WAIT_TENSOR_FMA
}

/* Leaves the tile in C if it is given a stride, and else in `tile`. It holds no floats of its own. */
static __attribute__((noinline)) uint32_t multiply_patch(const product *p, uint32_t rows, uint32_t turn, float tile[][TILE], uint64_t stride)
{
    GIVE_UP_FLOAT_REGISTERS();
    uint32_t size = bytes_of(p->a.type, 1), most = SLICE_LINES * LINE_BYTES / size;
    for (uint32_t k = 0; k < p->k; k += most, turn++) {
        const char *a = own_scratchpad(slice_at(turn) + own_minion() / TILES_ACROSS * TILE * A_PITCH);
        const char *b = own_scratchpad(slice_at(turn) + B_START + own_minion() % TILES_ACROSS * TILE * size);
        uint32_t depth = min(p->k - k, most);
        swap_slices();
        if (rows && size == 4)
            multiply_slice(FP32, a, b, padded(rows), depth, !k);
        else if (rows)
            multiply_slice(FP16, a, b, padded(rows), depth, !k);
    }
    if (rows && stride) {
        tensor_store(0, 0, TILE / 4 - 1, rows - 1, (uint64_t)tile, 0, stride);
        WAIT_TENSOR_STORE
    } else {
        copy_tile(tile, rows);
    }
    return turn;
}

static __attribute__((noinline)) void blend_tile(const product *p, uint32_t first_row, uint32_t column, uint32_t rows, float tile[][TILE])
{
    for (uint32_t i = 0; i < rows; i++) {
        row c = part_of(row_of(&p->c, first_row + i, p->n), column, TILE);
        f32x8 left = p->alpha * f32x8_load(tile[i]), right = p->alpha * f32x8_load(tile[i] + SIMD_LANES);
        if (p->beta != 0) /* As in BLAS, beta = 0 ignores C, even a NaN. */
            left += p->beta * load(c, 0), right += p->beta * load(c, SIMD_LANES);
        store(c, 0, left);
        if (c.length > SIMD_LANES)
            store(c, SIMD_LANES, right);
    }
}

static uint32_t compute_patch(const product *p, patch at, uint32_t turn)
{
    uint32_t neighbourhood = own_minion() / TILES_ACROSS, row = neighbourhood * TILE, column = own_minion() % TILES_ACROSS * TILE;
    uint32_t rows = row < at.rows && column < at.columns ? min(at.rows - row, TILE) : 0;
    uint32_t busy_minions = (1 << divide_up(at.columns, TILE)) - 1;
    tensor_coop(1 << neighbourhood << 16 | busy_minions << 8 | neighbourhood);

    char *corner = row_of(&p->c, at.c_row + row, 0).data + (at.column + column) * sizeof(float);
    uint64_t stride = p->c.axes[0].stride;
    bool is_plain = p->c.type == FLOAT32 && p->alpha == 1 && p->beta == 0;
    if (is_plain && column + TILE <= at.columns && stride && ((uint64_t)corner | stride) % LINE_BYTES == 0)
        return multiply_patch(p, rows, turn, (float (*)[TILE])corner, stride);
    OWN_LINES float tile[TILE][TILE];
    turn = multiply_patch(p, rows, turn, tile, 0);
    blend_tile(p, at.c_row + row, at.column + column, rows, tile);
    return turn;
}

/* For all harts of the first `shires` shires. The rows of C are evenly spaced. */
static int64_t gemm(const product *p, uint32_t shires, environment *env)
{
    uint32_t patches = p->batch * divide_up(p->m, PATCH_ROWS) * divide_up(p->n, PATCH_COLUMNS), turn = 0;
    for (uint32_t number = shire_rank(env); number < patches; number += shires)
        turn = (get_thread_id() ? fetch_patch : compute_patch)(p, patch_of(p, number), turn);
    return get_tensor_error() ? -1 : 0;
}
