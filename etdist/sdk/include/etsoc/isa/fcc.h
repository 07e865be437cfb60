/* Fast credit counters: two counting semaphores per hart. Credits move no cached data. */
#pragma once

#include <etdist/base.h>
#include <etsoc/isa/esr_defines.h>

typedef enum { FCC_0, FCC_1 } fcc_t;

/* Gives one credit to hart `thread` of each minion in the mask. */
ETDIST_INLINE void fcc_send(uint32_t shire, uint32_t thread, uint32_t counter, uint64_t minions)
{
    uint64_t address = ESR_SHIRE(shire, FCC_CREDINC_0) + 16 * thread + 8 * counter;
    __asm__ volatile("sd %0, 0(%1)" : : "r"(minions), "r"(address) : "memory");
}

/* Takes one credit, waiting for it if need be. */
ETDIST_INLINE void fcc_consume(uint64_t counter) { ETDIST_CSR_WRITE(fcc, counter); }
ETDIST_INLINE void wait_fcc(fcc_t counter) { fcc_consume(counter); }

/* Both counters, with counter 0 in the low 16 bits. */
ETDIST_INLINE uint64_t fccnb(void) { return ETDIST_CSR_READ(fccnb); }
ETDIST_INLINE uint64_t read_fcc(fcc_t counter) { return (uint16_t)(fccnb() >> (counter ? 16 : 0)); }

/* Takes every credit that the counter holds now. */
ETDIST_INLINE void init_fcc(fcc_t counter)
{
    uint64_t credits = read_fcc(counter);
    while (credits--)
        fcc_consume(counter);
}

#define SEND_FCC(shire, thread, counter, minions) \
    fcc_send((uint32_t)(shire), (uint32_t)(thread), (uint32_t)(counter), (uint64_t)(minions))
#define WAIT_FCC(counter) fcc_consume(counter)
