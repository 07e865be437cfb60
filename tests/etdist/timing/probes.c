/* Kernels that time themselves. -DPROBE names the one to run. */
#include "probe.h"

typedef struct {
    result *results;
    uint64_t memory, count, more_memory, more_count;
} arguments;

/* `count` is the transform. */
static void tensor_loads(arguments a)
{
    for (uint64_t n = 0; n < 256; n++) {
        tensor_load(0, 0, 0, a.count, 0, a.memory + n * TILE * LINE_BYTES, 0, TILE - 1, LINE_BYTES, 0);
        tensor_wait(TENSOR_LOAD_WAIT_0);
    }
}

/* Loads that nothing waits for, on `count` harts. */
static void stream(arguments a)
{
    uint64_t from = a.memory + get_hart_id() * 2048 * LINE_BYTES;
    for (uint64_t n = 0; n < 512; n++, from += 4 * LINE_BYTES)
        asm volatile("flw f0, 0(%0); flw f1, 64(%0); flw f2, 128(%0); flw f3, 192(%0)" : : "r"(from));
}

/* Hart 1 moves floats, while hart 0 does `more_count` multiplies. */
static void floats_beside_multiplies(arguments a)
{
    for (uint64_t n = 0; n < a.more_count * !get_thread_id(); n++)
        tensor_fma(0, 3, TILE - 1, TILE - 1, 0, 0, 0, 0, 0, TILE, 0, FP32, 0);
    for (uint64_t n = 0; n < 50 * get_thread_id(); n++)
        asm volatile("fmv.s f0, f1");
}

static void walk(uint64_t from, uint64_t lines)
{
#pragma nounroll
    for (uint64_t n = 0; n < lines; n++)
        asm volatile("lw t0, 0(%0); mv t0, t0" : : "r"(from + n * LINE_BYTES) : "t0");
}

static void walk_on(arguments a)
{
    walk(a.memory, a.count);
    walk(a.more_memory, a.more_count);
}

int64_t entry_point(const arguments *args)
{
    arguments a = *args;
    if (get_hart_id() % 64 >= (PROBE == stream || PROBE == floats_beside_multiplies ? a.count : 1))
        return 0;
    uint64_t start = clock();
    PROBE(a);
    report(a.results, start);
    return 0;
}
