/* y = W x, where W is in Q8_0 blocks and each hart takes whole rows. Eight weights that lie within
 * an aligned 32 bytes take the quick gather, except for a block's last eight. */
#include "probe.h"
#include <etsoc/isa/atomic.h>

enum { BLOCK = 32 };

typedef struct {
    uint16_t scale;
    int8_t weights[BLOCK];
} block;

typedef struct {
    const block *w;
    const float *x;
    uint32_t *y;
    uint64_t m, k;
} arguments;

static const int32_t LANES[8] = {0, 1, 2, 3, 4, 5, 6, 7};
static const uint64_t LANES_IN_FIELDS = 0x398A418820;

#define EIGHT(n, gather)                                                                     \
    asm volatile("flw.ps f1, 32 * " #n "(%0)\n" gather "\n fcvt.ps.pw f2, f2\n fmadd.ps f3, f2, f1, f3" \
                 :                                                                           \
                 : "r"(x), "r"(from + 8 * n), "r"(LANES_IN_FIELDS));
#define QUICK(n) EIGHT(n, "fg32b.ps f2, %2(%1)")
#define SLOW(n) EIGHT(n, "fgb.ps f2, f0(%1)")

static inline uint32_t dot(const block *row, const float *x, uint64_t blocks)
{
    asm volatile("flw.ps f0, 0(%0)\n fbci.pi f5, 0" : : "r"(LANES));
#pragma nounroll
    for (const block *end = row + blocks; row < end; row++, x += BLOCK) {
        const int8_t *from = row->weights;
        uint64_t quick = (32 - (uint64_t)from % 32) / 8;
        asm volatile("fbci.pi f3, 0");
        if (quick >= 3) {
            QUICK(0) QUICK(1) QUICK(2) SLOW(3)
        } else if (quick == 2) {
            QUICK(0) QUICK(1) SLOW(2) SLOW(3)
        } else if (quick == 1) {
            QUICK(0) SLOW(1) SLOW(2) SLOW(3)
        } else {
            SLOW(0) SLOW(1) SLOW(2) SLOW(3)
        }
        asm volatile("fbcx.ps f4, %0\n fcvt.ps.f16 f4, f4\n fmadd.ps f5, f3, f4, f5" : : "r"(row->scale));
    }
    uint32_t sum;
    asm volatile("fswizz.ps f1, f5, 0xB1\n fadd.ps f5, f5, f1\n fswizz.ps f1, f5, 0x4E\n fadd.ps f5, f5, f1\n"
                 "fmvz.x.ps %0, f5, 4\n fbcx.ps f1, %0\n fadd.ps f5, f5, f1\n fmv.x.w %0, f5"
                 : "=r"(sum));
    return sum;
}

int64_t entry_point(const arguments *args, environment *env)
{
    arguments a = *args;
    for (uint64_t row = hart_rank(env); row < a.m; row += hart_count(env))
        atomic_store_global_32(a.y + row, dot(a.w + row * (a.k / BLOCK), a.x, a.k / BLOCK));
    return 0;
}
