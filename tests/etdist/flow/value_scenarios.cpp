/* Values that are not single words: bytes, arrays and tiles. */
#include "scenarios.h"
#include <array>

constexpr uint32_t ITEMS = 5;
using Row = uint32_t[21];

/* It changes its value after each emit, and may find the home's inbox full. */
static Thread add_rows(uint32_t index, Home<Row> rows, Home<std::array<uint8_t, 3>> colours)
{
    Row row;
    for (uint32_t round = 0; round < 2; round++) {
        for (uint32_t i = 0; i < 21; i++)
            row[i] = index * i + round;
        co_await (emit(rows, (index + round) % ITEMS) += row);
    }
    co_await (emit(colours, index % ITEMS) += {1, 2, uint8_t(index)});
}

SCENARIO(arrays)
{
    Home<Row> rows(chip, ITEMS, Layout::sharded);
    Home<std::array<uint8_t, 3>> colours(chip, ITEMS, Layout::interleaved);
    Threads runner(chip, {.inbox = 2, .emit_bytes = args.p[1]});
    chip.start();
    runner.run(args.p[0], [&](uint32_t i) { return add_rows(i, rows, colours); });
    rows.save((Row *)args.out);
    colours.save((std::array<uint8_t, 3> *)(args.out + 21 * ITEMS));
}

static Thread add_tiles(uint32_t index, Matrix in, Copies<Tile> copies, Home<Tile> sums)
{
    co_await (emit(sums, index % 3 * 63) += in.tile(0, index % 7));
    co_await at(copies, index % 7);
    co_await (emit(sums, index % 3 * 63) += copies[index % 7]);
}

SCENARIO(tile_sums)
{
    Copies<Tile> copies(chip, 7, 1, (const Tile *)args.in);
    Home<Tile> sums(chip, 127, Layout::interleaved);
    Threads runner(chip, {.inbox = 2, .emit_bytes = sizeof(Tile)});
    chip.start();
    runner.run(args.p[0], [&](uint32_t i) { return add_tiles(i, {args.in, 16 * 7}, copies, sums); });
    sums.for_mine([&](uint32_t i, const Tile &sum) {
        if (i % 63 == 0)
            write_tile(sum, Matrix((float *)args.out, 16).tile(i / 63, 0));
    });
}

/* In each round the first member sends its tile to all, and all those copies are added up. */
SCENARIO(tile_ports)
{
    Group group = args.group(0);
    Tiles own(chip, hart_count(), Layout::sharded);
    Port<Tile> tiles(chip);
    Reduction<Tile> parts(chip, group, Via(args.p[3]));
    chip.start();
    for (uint32_t round = 0; group.has_me() && round < 7; round++) {
        Tile &mine = own[me()];
        if (me() == group.first) {
            read_tile(Matrix(args.in, 16).tile(round, 0), mine);
            tiles.emit(mine, group);
        }
        tiles.wait(1, [&](const Tile &tile) { write_tile(tile, mine); });
        if (parts.reduce(mine, add_tile)) {
            write_tile(mine, Matrix((float *)args.out, 16).tile(round, 0));
            tile_barrier();
        }
    }
}

/* Every column of a grid at once, with merges that return their result. */
SCENARIO(columns)
{
    Grid grid{all_harts(), args.p[0]};
    Reduction<uint32_t> sums(chip, grid.column(grid.my_column()), Via(args.p[1]));
    Scan<uint32_t> counts(chip, grid.column(grid.my_column()));
    chip.start();
    auto plus = [](uint32_t a, uint32_t b) { return a + b; };
    uint32_t one = 1, sum = me();
    uint32_t before = counts.scan(one, 0, plus);
    et_assert(before == grid.my_row());
    if (sums.reduce(sum, plus))
        atomic_store_global_32(args.out + me(), sum);
}

ENTRY_POINT(arrays, tile_sums, tile_ports, columns)
