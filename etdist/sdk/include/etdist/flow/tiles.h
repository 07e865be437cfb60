/* Tiles of 16 rows of 64 bytes: where they lie, how they move, and their products. */
#pragma once

#include <etdist/float_registers.h>
#include <etdist/flow/chip.h>
#include <etdist/flow/layout.h>

namespace flow {

constexpr uint32_t TILE_ROWS = 16;

/* Only the functions below touch its bytes. They go round the caches, so a tile is never stale. */
class alignas(detail::LINE) Tile {
    char bytes[TILE_ROWS * detail::LINE];

public:
    Tile(const Tile &) = delete;
    Tile &operator=(const Tile &) = delete;
    ~Tile() {} /* so a struct that holds one cannot travel as its bytes */
};

/* A tile of its own, or one within a matrix. */
struct TileView {
    uint64_t address, stride;

    TileView(const Tile &tile) : address(uint64_t(&tile)), stride(detail::LINE) {}
    TileView(uint64_t address, uint64_t stride) : address(address), stride(stride) {}

    /* An f register holds half a row. */
    uint64_t half_row(uint64_t half) const { return address + half / 2 * stride + half % 2 * 32; }
};

/* A row-major matrix of floats in DRAM, indexed by tile. */
class Matrix {
    uint64_t address, stride;

public:
    Matrix(const float *values, uint64_t columns) : address(uint64_t(values)), stride(columns * sizeof(float))
    {
        detail::require((address | stride) % detail::LINE == 0, "flow: a matrix's rows must be whole cache lines\n");
    }

    TileView tile(uint64_t row, uint64_t column) const
    {
        return {address + row * TILE_ROWS * stride + column * detail::LINE, stride};
    }
};

/* An array of tiles, spread over the scratchpads of all shires. */
class Tiles {
    detail::Spread spread;
    uint32_t offset;

public:
    Tiles(Chip &chip, uint32_t count, Layout layout)
        : spread(count, shire_count(), layout), offset(chip.allocate(spread.each * sizeof(Tile)))
    {
    }

    uint32_t shire_of(uint32_t index) const { return spread.owner(index); }
    Tile &operator[](uint32_t index) const
    {
        return detail::in_scratchpad<Tile>(shire_of(index), offset)[spread.position(index)];
    }
};

namespace detail {

inline uint64_t own_offset(const Tile &tile)
{
    uint64_t offset = uint64_t(&tile) - uint64_t(et_shire_l2scp(get_shire_id(), 0));
    require(offset < SCRATCHPAD_BYTES, "flow: this tile must be in the caller's own shire\n");
    return offset;
}

} // namespace detail

/* Starts a copy from anywhere to the caller's own shire. */
inline void read_tile(TileView from, Tile &to)
{
    et_tensor_load_l2scp_conf_t load{false, detail::own_offset(to) / detail::LINE, from.address, TILE_ROWS - 1, from.stride, 0};
    et_tensor_load_l2scp(&load);
}

/* Starts a copy to anywhere. Nothing tells when a tensor store has arrived, so this uses none. */
inline void write_tile(TileView from, TileView to)
{
    for (uint64_t half = 0; half < 2 * TILE_ROWS; half++) {
        float lanes;
        asm volatile("flwg.ps %0, (%1)\n fswg.ps %0, (%2)"
                     : "=&f"(lanes)
                     : "r"(from.half_row(half)), "r"(to.half_row(half))
                     : "memory");
    }
}

/* Adds as floats, and is not atomic. */
inline void add_tile(TileView sum, TileView part)
{
    for (uint64_t half = 0; half < 2 * TILE_ROWS; half++) {
        float ours, theirs;
        asm volatile("flwg.ps %0, (%2)\n flwg.ps %1, (%3)\n fadd.ps %0, %0, %1\n fswg.ps %0, (%2)"
                     : "=&f"(ours), "=&f"(theirs)
                     : "r"(sum.half_row(half)), "r"(part.half_row(half))
                     : "memory");
    }
    FENCE
}

/* Waits for all the caller's reads, writes and products of tiles. */
inline void tile_barrier()
{
    WAIT_TENSOR_LOAD_L2_0
    WAIT_TENSOR_FMA
    WAIT_TENSOR_STORE
    FENCE
}

/* A sum of fp32 tile products, for hart 0 of a minion. It takes all the f registers, so the hart
 * must compute no float, and write or add no tile, from its declaration to its store. */
class Accumulator {
    uint64_t products = 0;

public:
    Accumulator() { GIVE_UP_FLOAT_REGISTERS(); }

    void add_product(const Tile &a, const Tile &b)
    {
        /* The last product may still be reading the other lines. */
        uint64_t line = products % 2 * TILE_ROWS, last = TILE_ROWS - 1;
        tensor_load(false, false, line, TENSOR_LOAD_PLAIN, false, uint64_t(&a), 0, last, detail::LINE, 0);
        tensor_load_setup_b(false, uint64_t(&b), last, detail::LINE, 1);
        WAIT_TENSOR_LOAD_0
        tensor_fma(false, 3, last, last, 0, false, false, false, true, 0, line, TENSOR_FMA_OP_FP32, products++ == 0);
    }

    /* To the caller's own shire. The next sum starts from zero. */
    void store(Tile &to)
    {
        detail::own_offset(to);
        detail::require(products, "flow: the accumulator holds no product\n");
        WAIT_TENSOR_FMA
        tensor_store(0, 0, 3, TILE_ROWS - 1, uint64_t(&to), 0, detail::LINE);
        WAIT_TENSOR_STORE
        GIVE_UP_FLOAT_REGISTERS();
        products = 0;
    }
};

} // namespace flow
