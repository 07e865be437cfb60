/* The harts of a neighbourhood run two loops, of FIRST and SECOND lines of code. Either each minion's
 * two harts take one each, or all take both in turn. */
#include "../../../etdist/bench/silicon/kernels/probe.h"

typedef struct {
    result *results;
    uint64_t has_roles, rounds, passes;
} arguments;

#define LOOP(lines, name)                                                                  \
    asm volatile("mv t0, %0\n j 0f\n .balign 64\n 0: # " name "\n"                         \
                 REPEAT(4 * lines, "fadd.s f1, f1, f2\n" REPEAT(3, "addi t1, t2, 100"))    \
                 "addi t0, t0, -1\n bnez t0, 0b" : : "r"(a.passes) : "t0", "t1", "f1")

int64_t entry_point(const arguments *args)
{
    arguments a = *args;
    if (get_hart_id() >= 16)
        return 0;
    uint64_t start = clock();
#pragma nounroll
    for (uint64_t round = 0; round < a.rounds; round++) {
        if (!a.has_roles || !get_thread_id())
            LOOP(FIRST, "first");
        if (!a.has_roles || get_thread_id())
            LOOP(SECOND, "second");
    }
    report(a.results, start);
    return 0;
}
