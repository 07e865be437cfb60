/* C = A B, with a reader, a compute kernel and a writer joined by circular buffers.
 * A shire makes a block of 4 x 8 tiles at a time, one for each minion. Its readers fetch each tile
 * of A and B once, and multicast it to all the minions. Sizes are multiples of 16. */
#include <algorithm>
#include <etdist/flow.h>

using namespace flow;

constexpr uint32_t ROWS = 4, COLUMNS = 8, MINIONS = ROWS * COLUMNS, DEPTH = 8, STAGES = 6;

/* For each of DEPTH steps along k, a tile of A for each row and then one of B for each column. */
using Stage = Tile[DEPTH][ROWS + COLUMNS];

struct Arguments {
    const float *a, *b;
    float *c;
    uint32_t m, n, k;
};

struct Pipeline {
    Matrix a, b, c;
    uint32_t rows, columns, depth; /* in tiles */
    CircularBuffer<Stage> operands;
    CircularBuffer<Tile> results;
    uint32_t minion = me() / 2 % MINIONS, across = (columns + COLUMNS - 1) / COLUMNS;

    uint32_t blocks() const { return (rows + ROWS - 1) / ROWS * across; }
    uint32_t row(uint32_t block, uint32_t i) const { return block / across * ROWS + i; }
    uint32_t column(uint32_t block, uint32_t j) const { return block % across * COLUMNS + j; }
    bool has_tile(uint32_t block) const
    {
        return row(block, minion / COLUMNS) < rows && column(block, minion % COLUMNS) < columns;
    }

    void read(uint32_t block)
    {
        for (uint32_t k = 0; k < depth; k += DEPTH) {
            Stage &stage = operands.reserve();
            for (uint32_t tile = minion; tile < std::min(DEPTH, depth - k) * (ROWS + COLUMNS); tile += MINIONS) {
                uint32_t step = tile / (ROWS + COLUMNS), i = tile % (ROWS + COLUMNS);
                if (i < ROWS && row(block, i) < rows)
                    read_tile(a.tile(row(block, i), k + step), stage[step][i]);
                if (i >= ROWS && column(block, i - ROWS) < columns)
                    read_tile(b.tile(k + step, column(block, i - ROWS)), stage[step][i]);
            }
            operands.push();
        }
    }

    void compute(uint32_t block)
    {
        Accumulator sum;
        bool is_inside = has_tile(block);
        for (uint32_t k = 0; k < depth; k += DEPTH) {
            const Stage &stage = operands.wait();
            for (uint32_t step = 0; is_inside && step < std::min(DEPTH, depth - k); step++)
                sum.add_product(stage[step][minion / COLUMNS], stage[step][ROWS + minion % COLUMNS]);
            operands.pop();
        }
        if (is_inside) {
            sum.store(results.reserve());
            results.push();
        }
    }

    void write(uint32_t block)
    {
        if (has_tile(block)) {
            write_tile(results.wait(), c.tile(row(block, minion / COLUMNS), column(block, minion % COLUMNS)));
            results.pop();
        }
    }
};

extern "C" int64_t entry_point(const Arguments *args, const kernel_environment_t *env)
{
    Chip chip(env);
    Rank hart0 = me() & ~1, hart1 = me() | 1;
    Pipeline pipeline{
        {args->a, args->k}, {args->b, args->n}, {args->c, args->n},
        args->m / TILE_ROWS, args->n / TILE_ROWS, args->k / TILE_ROWS,
        {chip, STAGES, minions_of(my_shire(), 1), minions_of(my_shire(), 0)},
        {chip, 2, hart0, hart1, Per::minion},
    };
    chip.start();

    /* Only hart 0 has the tensor unit. Hart 1 reads, and writes one block behind. */
    uint32_t blocks = pipeline.blocks(), step = shire_count();
    for (uint32_t block = my_shire(); block < blocks + step; block += step) {
        if (block < blocks)
            me() == hart0 ? pipeline.compute(block) : pipeline.read(block);
        if (block >= step && me() == hart1)
            pipeline.write(block - step);
    }
    return get_tensor_error() ? -1 : 0;
}
