/* Harts walk a table in tiles. A visit to a tile is eight gathers, scatters or packed atomics, or 64
 * scalar accesses. A pass of the loop makes eight visits, and reads the clock four times. */
#include "probe.h"

typedef struct {
    result *results;
    const int32_t *offsets; /* for the 64 lanes of a visit */
    const uint64_t *scratchpads; /* where each shire's tables start, unless they are at `tables` */
    uint64_t tables, operation, table_bytes, tile_bits;
    uint64_t table_stride, tile_step;
    uint64_t sharers; /* how many harts share each table */
    uint64_t shires, minions, threads, passes, mask;
} arguments;

#define EACH(code) ".irp n, 0, 1, 2, 3, 4, 5, 6, 7\n" code "\n.endr\n"
/* The triangular numbers scatter the offsets over all lines of a tile. */
#define SCALARS(tile_bytes, code) \
    ".set k, 0\n" REPEAT(8, EACH(".set at, (k * (k + 1) * 32 & (" #tile_bytes " - 1)) - 2048\n" code "\n.set k, k + 1"))
#define VISIT(code) "add %1, %1, %7\n and %1, %1, %3\n sll t1, %1, %4\n add t1, t1, %5\n" code
#define LOOP(visits, code, last, count)                                                          \
    asm volatile("0:\n" REPEAT(visits, VISIT(code)) last "addi %0, %0, -1\n bnez %0, 0b"         \
                 : "=r"(left), "+r"(tile)                                                        \
                 : "0"(count), "r"(tiles - 1), "r"(a.tile_bits), "r"(base), "r"(1UL),            \
                   "r"(a.tile_step)                                                              \
                 : "t0", "t1", "t2", "memory")
/* The card's harts all go on to one deadline, so here none stops while most are still measured. */
#define WALK(number, bias, code)                                                \
    case number:                                                                \
        base += bias;                                                           \
        LOOP(1, code, "", warm_ups);                                            \
        _Pragma("nounroll") for (uint64_t round = 0; round < rounds; round++) { \
            uint64_t start = clock();                                           \
            LOOP(8, code, REPEAT(4, "csrr t0, hpmcounter3"), a.passes);         \
            if (!round)                                                         \
                report(a.results, start);                                       \
        }                                                                       \
        break
#define PACKED(number, name) WALK(number, 0, EACH(name " f1\\n, f\\n(t1)"))
#define IN_BLOCKS(number, name) WALK(number, 0, EACH(name " f1\\n, %6(t1)\n .if \\n < 7\n addi t1, t1, 32\n .endif"))
#define ATOMIC(number, name) WALK(number, 0, EACH("fbci.pi f1\\n, 1") EACH(name " f1\\n, f\\n(t1)"))

int64_t entry_point(const arguments *args)
{
    arguments a = *args;
    uint64_t minion = get_minion_id() % MINIONS_PER_SHIRE, harts = a.shires * a.minions * a.threads;
    if (get_thread_id() >= a.threads || minion >= a.minions)
        return 0;
    uint64_t rank = (get_shire_id() * a.minions + minion) * a.threads + get_thread_id();
    uint64_t base = a.tables ? a.tables + rank / a.sharers * a.table_stride
                             : a.scratchpads[get_shire_id()] + get_hart_id() % 64 * a.table_stride;
    uint64_t tiles = a.table_bytes >> a.tile_bits, rounds = a.shires > 1 ? 2 : 1, left;
    uint64_t tile = (a.sharers > 1 ? rank % a.sharers * tiles / a.sharers : rank) - a.tile_step;
    /* A table that outgrows the caches needs only enough visits to fill them. */
    uint64_t warm_ups = min(divide_up(tiles, a.sharers), harts * a.table_bytes / a.sharers >> 26 ? 16384 >> a.tile_bits : 64);
    asm volatile(EACH("flw.ps f\\n, 32 * \\n(%0)") : : "r"(a.offsets));
    asm volatile("mov.m.x m0, %0, 0" : : "r"(a.mask));
    switch (a.operation) {
        WALK(0, 2048, SCALARS(4096, "addi t2, t1, at\n amoaddg.w t0, %6, (t2)"));
        WALK(1, 2048, SCALARS(4096, "addi t2, t1, at\n amoaddl.w t0, %6, (t2)"));
        ATOMIC(2, "famoaddg.pi");
        ATOMIC(3, "famoaddl.pi");
        PACKED(4, "fgw.ps");
        PACKED(5, "fgwg.ps");
        PACKED(6, "fgwl.ps");
        WALK(7, 2048, SCALARS(4096, "flw f1\\n, at(t1)"));
        WALK(8, 2048, SCALARS(512, "flw f1\\n, at(t1)"));
        IN_BLOCKS(9, "fsc32w.ps");
        PACKED(10, "fscw.ps");
        PACKED(11, "fscwg.ps");
        PACKED(12, "fscwl.ps");
        WALK(13, 2048, SCALARS(4096, "fsw f1\\n, at(t1)"));
        WALK(14, 0, EACH("fgw.ps f10, f\\n(t1)\n fmv.x.w x0, f10\n nop\n fadd.ps f11, f10, f12\n"
                         "fmv.x.w x0, f11\n nop\n fscw.ps f11, f\\n(t1)"));
        IN_BLOCKS(15, "fg32w.ps");
    }
    return 0;
}
