/* C = A B, with k split between the shires. Thread (i, j) is minion j of shire i. It multiplies
 * slice i of k for one tile of C, and column j of the threads adds up the parts. */
#include "tile.h"
#include <etdist/flow.h>
#include <etdist/simd.h>

struct Arguments {
    const float *a, *b;
    float *c;
    uint32_t m, n, k;
    flow::Via via;
};

/* A tile is reduced in pieces, so that one can move on while the next is being added. */
constexpr uint32_t PIECE_ROWS = 4;

struct alignas(LINE_BYTES) Piece {
    float rows[PIECE_ROWS][TILE];
};

static void add_piece(Piece &sum, const Piece &part)
{
    for (uint32_t row = 0; row < PIECE_ROWS; row++)
        for (uint32_t i = 0; i < TILE; i += SIMD_LANES)
            f32x8_store(&sum.rows[row][i], f32x8_load(&sum.rows[row][i]) + f32x8_load(&part.rows[row][i]));
}

/* A function of its own, because the tensor unit takes every f register. */
static __attribute__((noinline)) void multiply_slice(Piece *pieces, const Arguments *args, uint64_t row,
                                                     uint64_t column, range slice)
{
    GIVE_UP_FLOAT_REGISTERS();
    const float *a = args->a + row * args->k + slice.begin, *b = args->b + slice.begin * args->n + column;
    multiply_tile(FP32, (const char *)a, 4 * args->k, (const char *)b, 4 * args->n, TILE, slice.end - slice.begin);
    copy_tile((float(*)[TILE])pieces, TILE);
}

extern "C" int64_t entry_point(const Arguments *args, environment *env)
{
    flow::Chip chip(env);
    flow::Grid threads{flow::minions(), MINIONS_PER_SHIRE};
    flow::Reduction<Piece> parts(chip, threads.column(threads.my_column()), args->via, flow::Per::minion);
    chip.start();
    if (!threads.members.has_me())
        return 0;

    uint64_t n = args->n, across = n / TILE;
    range slice = share(args->k, TILE, threads.my_row(), flow::shire_count());
    for (uint64_t tile = threads.my_column(); tile < args->m / TILE * across; tile += threads.columns) {
        uint64_t row = tile / across * TILE, column = tile % across * TILE;
        Piece pieces[TILE / PIECE_ROWS];
        if (slice.begin < slice.end)
            multiply_slice(pieces, args, row, column, slice);
        else
            memset(pieces, 0, sizeof pieces);
        for (Piece &piece : pieces) {
            if (parts.reduce(piece, add_piece))
                for (uint32_t i = 0; i < PIECE_ROWS; i++)
                    memcpy(args->c + (row + i) * n + column, piece.rows[i], sizeof piece.rows[i]);
            row += PIECE_ROWS;
        }
    }
    return get_tensor_error() ? -1 : 0;
}
