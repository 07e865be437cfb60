/* Harts loop over 64 independent copies of one instruction and four reads of the clock. */
#include "probe.h"

typedef struct {
    result *results;
    char *lines;
    uint64_t operation, threads, passes;
} arguments;

#define COPIES(code) REPEAT(8, ".irp n, 18, 19, 20, 21, 22, 23, 24, 25\n" code "\n.endr")
#define READ_CLOCK REPEAT(4, "csrr t0, hpmcounter3")
#define RATE(number, code)                                                                      \
    case number:                                                                                \
        asm volatile("0:\n" COPIES(code) READ_CLOCK "addi %0, %0, -1\n bnez %0, 0b"             \
                     : "+r"(passes)                                                             \
                     : "r"(line)                                                                \
                     : "t0", "x18", "x19", "x20", "x21", "x22", "x23", "x24", "x25", "memory"); \
        break

static __attribute__((noinline)) void repeat(uint64_t operation, volatile char *line, uint64_t passes)
{
    switch (operation) {
        RATE(0, "addi x\\n, %1, 1");
        RATE(1, "fmadd.ps f\\n, f0, f1, f2");
        RATE(2, "flw.ps f\\n, 0(%1)");
        RATE(3, "mul x\\n, %1, %1");
        RATE(4, "mulw x\\n, %1, %1");
        RATE(5, "div x\\n, %1, %1");
        RATE(6, "divw x\\n, %1, %1");
        RATE(7, "j 1f\n1:");
        RATE(8, "flt.s x\\n, f0, f1");
        RATE(9, "fmv.x.w x\\n, f0");
        RATE(10, "fexp.ps f\\n, f0");
        RATE(11, "frcp.ps f\\n, f0");
        RATE(12, "fltm.ps m1, f0, f1");
        RATE(13, "csrr x\\n, fccnb");
        RATE(14, "flwl.ps f\\n, (%1)");
        RATE(15, "fswl.ps f\\n, (%1)");
        RATE(16, "amoaddl.w x\\n, %1, (%1)");
        RATE(17, "amoaddg.w x\\n, %1, (%1)");
    }
}

int64_t entry_point(const arguments *args)
{
    arguments a = *args;
    volatile char *line = a.lines + get_hart_id() * LINE_BYTES;
    if (get_thread_id() >= a.threads)
        return 0;
    *line = 0;
    FENCE
    /* A first pass fetches the code, as the card's long runs have. */
    for (int round = 0; round < 2; round++) {
        uint64_t start = clock();
        repeat(a.operation, line, round ? a.passes : 1);
        report(a.results, start);
    }
    return 0;
}
