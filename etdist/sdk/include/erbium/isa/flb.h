/* Fast local barriers of the hart's own shire. */
#pragma once

#include <etdist/erbium.h>

#undef READ_FLB
#undef INIT_FLB
#define flbarrier_set(barrier, value) flbarrier_set(SHIRE_OWN, barrier, value)
#define READ_FLB(barrier) (((volatile uint64_t *)ESR_SHIRE(SHIRE_OWN, FAST_LOCAL_BARRIER0))[barrier])
#define INIT_FLB(barrier) flbarrier_set(barrier, 0)
