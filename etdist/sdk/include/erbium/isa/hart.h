/* Where the calling hart is. Every shire takes itself for shire 0. */
#pragma once

#include <etdist/erbium.h>
#include <etsoc/isa/hart.h>

#undef SOC_MINIONS_PER_SHIRE
#undef THIS_SHIRE
#define SOC_MINIONS_PER_SHIRE 8
#define THIS_SHIRE 0

#define get_hart_id() (get_hart_id() % 64)
#define get_minion_id() (get_minion_id() % 32)
#define get_neighborhood_id() 0u
#define get_shire_id() 0u
