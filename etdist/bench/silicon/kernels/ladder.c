/* C = A B on 512 x 512 fp32 matrices, in ever better ways. Tiles count in row-major order.
 * Hart n starts at tile n * `run`, and does `samples` of them, `spacing` apart.
 * With no `matrices`, each shire has A and B in its L2 scratchpad. */
#include "probe.h"

enum { N = 512, ROW_BYTES = 4 * N, MATRIX_BYTES = N * ROW_BYTES };
enum { SCALAR, ONE_BY_8, TWO_BY_16, FOUR_BY_32, TENSOR, TENSOR_OVERLAPPED };

typedef struct {
    result *results;
    float *c;
    uint64_t matrices, rung, harts, run, samples, spacing;
} arguments;

static void scalar(const float *a, const float *b, float *c, uint64_t element)
{
    float sum = 0;
#pragma nounroll
    for (uint64_t k = 0; k < N; k++)
        sum += a[element / N * N + k] * b[k * N + element % N];
    atomic_store_local_32((uint32_t *)c + element, __builtin_bit_cast(uint32_t, sum));
}

/* f16 on hold `rows` by `columns` registers of sums. A pass of the loop takes `steps` values of k. */
#define PACKED(name, rows, columns, steps, pitch, each_row, each_column)                            \
    static void name(const float *a, const float *b, float *c, uint64_t tile)                       \
    {                                                                                               \
        enum { PITCH = pitch };                                                                     \
        uint64_t row = tile / (N / 8 / columns) * rows, column = tile % (N / 8 / columns) * 8 * columns; \
        const float *from_a = a + row * PITCH, *from_b = b + column;                                \
        _Pragma("nounroll") for (uint64_t k = 0; k < N; k += steps, from_a += steps, from_b += steps * N) { \
            each_column(LOAD, 0) each_row(BROADCAST, 0)                                             \
            if (steps == 2) {                                                                       \
                each_column(LOAD, 1) each_row(BROADCAST, 1)                                         \
            }                                                                                       \
            each_row(each_column##_TIMES, 0)                                                        \
            if (steps == 2) {                                                                       \
                each_row(each_column##_TIMES, 1)                                                    \
            }                                                                                       \
        }                                                                                           \
        for (uint64_t n = 0; n < rows * columns; n++)                                               \
            asm volatile("fswl.ps f16, (%0)" : : "r"(c + (row + n / columns) * N + column + n % columns * 8)); \
    }
#define BROADCAST(i, k) asm volatile("fbc.ps f%1, %2(%0)" : : "r"(from_a + i * PITCH), "n"(8 * k + i), "n"(4 * k));
#define LOAD(j, k) asm volatile("flw.ps f%1, %2(%0)" : : "r"(from_b + k * N), "n"(8 * k + 4 + j), "n"(32 * j));
#define FMA(i, j, k) \
    asm volatile("fmadd.ps f%0, f%1, f%2, f%0" : : "n"(16 + 4 * i + j), "n"(8 * k + i), "n"(8 * k + 4 + j));
#define ONE(each, k) each(0, k)
#define TWO(each, k) each(0, k) each(1, k)
#define FOUR(each, k) each(0, k) each(1, k) each(2, k) each(3, k)
#define ONE_TIMES(i, k) FMA(i, 0, k)
#define TWO_TIMES(i, k) FMA(i, 0, k) FMA(i, 1, k)
#define FOUR_TIMES(i, k) FMA(i, 0, k) FMA(i, 1, k) FMA(i, 2, k) FMA(i, 3, k)

PACKED(one_by_8, 1, 1, 1, N, ONE, ONE)
PACKED(two_by_16, 2, 2, 2, N, TWO, TWO)
/* Without the padding, four rows of A and a line of B would evict each other from an L1 set. */
PACKED(four_by_32, 4, 4, 2, N + WORDS_PER_LINE, FOUR, FOUR)

static void tensor(const float *a, const float *b, float *c, uint64_t tile, bool overlaps)
{
    uint64_t row = tile / (N / TILE) * TILE, column = tile % (N / TILE) * TILE;
    for (uint64_t k = 0; k < N; k += TILE) {
        uint64_t line = overlaps ? k & TILE : 0;
        load_lines(line, TILE, PLAIN, a + row * N + k, ROW_BYTES);
        tensor_load_setup_b(false, (uint64_t)(b + k * N + column), TILE - 1, ROW_BYTES, 1);
        wait_for_loads();
        tensor_fma(0, 3, TILE - 1, TILE - 1, 0, 0, 0, 0, true, 0, line, FP32, k == 0);
        if (!overlaps)
            tensor_wait(TENSOR_FMA_WAIT);
    }
    tensor_store(0, 0, 3, TILE - 1, (uint64_t)(c + row * N + column), 0, ROW_BYTES);
    tensor_wait(TENSOR_STORE_WAIT);
}

int64_t entry_point(const arguments *args)
{
    arguments given = *args;
    const float *a = (const float *)(given.matrices ? given.matrices : scratchpad_of(0x7F));
    const float *b = a + N * N;
    uint64_t me = given.rung >= TENSOR ? get_minion_id() : get_hart_id();
    if (me >= given.harts || (given.rung >= TENSOR && get_thread_id()))
        return 0;
    uint64_t start = clock();
    for (uint64_t n = 0; n < given.samples; n++) {
        uint64_t tile = me * given.run + n * given.spacing;
        if (given.rung == SCALAR)
            scalar(a, b, given.c, tile);
        else if (given.rung == ONE_BY_8)
            one_by_8(a, b, given.c, tile);
        else if (given.rung == TWO_BY_16)
            two_by_16(a, b, given.c, tile);
        else if (given.rung == FOUR_BY_32)
            four_by_32(a, b, given.c, tile);
        else
            tensor(a, b, given.c, tile, given.rung == TENSOR_OVERLAPPED);
    }
    report(given.results, start);
    return 0;
}
