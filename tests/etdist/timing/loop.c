/* The first harts of a shire time a loop round the assembly in BODY. Before it, a0 points to the
 * hart's own 16 KB, which the L2 holds. NEXT(n) moves a3 on by n bytes within the first half. */
#include "probe.h"

#define NEXT(bytes) "addi a2, a2, " #bytes "; and a2, a2, a4; add a3, a0, a2;"

typedef struct {
    result *results;
    uint64_t memory, harts, passes;
} arguments;

int64_t entry_point(const arguments *args)
{
    arguments a = *args;
    if (get_hart_id() >= a.harts)
        return 0;
#pragma nounroll
    for (int round = 0; round < 2; round++) {
        register uint64_t own asm("a0") = a.memory + get_hart_id() * 16384;
        uint64_t start = clock(), left = a.passes;
        asm volatile("li a1, 3; li a2, 0; li a4, 8191; j 0f\n.option push\n.option norvc\n.balign 64\n"
                     "0:" BODY "\n addi %0, %0, -1; bnez %0, 0b\n.option pop"
                     : "+r"(left)
                     : "r"(own)
                     : "a1", "a2", "a3", "a4", "t0", "t1", "t6", "memory");
        report(a.results, start);
    }
    return 0;
}
