/* The performance counters that user mode can read, which a neighbourhood shares. Counter 3 counts
 * cycles, 4 and 5 the instructions that its minions' first and second harts retire, and 6 L1 misses. */
#pragma once

#include <etdist/base.h>
#include <etsoc/isa/esr_defines.h>

typedef uint8_t hpm_counter_e;
enum hpm_counter { HPM_COUNTER_3, HPM_COUNTER_4, HPM_COUNTER_5, HPM_COUNTER_6, HPM_COUNTER_7, HPM_COUNTER_8 };

#define PMU_MEM_SHIRE_COUNT 8
#define PMU_INCORRECT_COUNTER UINT64_MAX

/* Selectors for SYSCALL_PMC_SC_SAMPLE and SYSCALL_PMC_MS_SAMPLE. */
#define PMU_SC_CYCLE_PMC 0
#define PMU_SC_PMC0 1
#define PMU_SC_PMC1 2
#define PMU_MS_CYCLE_PMC 0
#define PMU_MS_PMC0 1
#define PMU_MS_PMC1 2

/* On a card, a read can be corrupt if the sibling reads at the same time. The vendor's cure is four
 * reads in a row, all within one fetch of 16 bytes. */
#define ETDIST_COUNTER_READ(csr)                                                                  \
    __extension__({                                                                               \
        uint64_t etdist_count_;                                                                   \
        __asm__ volatile(".balign 16\n.rept 4\ncsrr %0, " #csr "\n.endr" : "=r"(etdist_count_));  \
        etdist_count_;                                                                            \
    })

ETDIST_INLINE uint64_t pmu_core_counter_read_unpriv(hpm_counter_e counter)
{
    switch (counter) {
    case HPM_COUNTER_3: return ETDIST_COUNTER_READ(hpmcounter3);
    case HPM_COUNTER_4: return ETDIST_COUNTER_READ(hpmcounter4);
    case HPM_COUNTER_5: return ETDIST_COUNTER_READ(hpmcounter5);
    case HPM_COUNTER_6: return ETDIST_COUNTER_READ(hpmcounter6);
    case HPM_COUNTER_7: return ETDIST_COUNTER_READ(hpmcounter7);
    case HPM_COUNTER_8: return ETDIST_COUNTER_READ(hpmcounter8);
    default: return 0;
    }
}

ETDIST_INLINE uint64_t PMC_Get_Current_Cycles(void) { return pmu_core_counter_read_unpriv(HPM_COUNTER_3); }
#define PMC_GET_LATENCY(start) (PMC_Get_Current_Cycles() - (start))
