/* What the kernels that time themselves share. */
#pragma once

#include "../../../examples/kernels/tile.h"
#include <etdist/barrier.h>
#include <etsoc/isa/cacheops-umode.h>
#include <etsoc/isa/fcc.h>
#include <etsoc/isa/flb.h>

/* The cycles that a hart has measured. Each has one. */
typedef struct {
    uint64_t cycles;
} OWN_LINES result;

#define REPEAT(count, code) ".rept " #count "\n" code "\n.endr\n"

static inline uint64_t clock(void) { return ETDIST_CSR_READ(hpmcounter3); }

static inline void report(result *results, uint64_t start)
{
    results[get_hart_id()].cycles = clock() - start;
}

/* These two are for hart 0 of each minion. */
static inline void meet_in_shire(void)
{
    if (flbarrier(0, MINIONS_PER_SHIRE - 1))
        fcc_send(THIS_SHIRE, 0, FCC_0, UINT32_MAX);
    fcc_consume(FCC_0);
}

static inline void meet_in_chip(environment *env)
{
    static uint32_t arrived[WORDS_PER_LINE] OWN_LINES;
    etdist_meet_shires(env->shire_mask, 1, 1, arrived);
}

static inline uint64_t scratchpad_of(uint64_t shire) { return 0x80000000 + (shire << 23); }
