/* Fast credit counters of the hart's own shire. */
#pragma once

#include <etdist/erbium.h>

#undef SEND_FCC
#define fcc_send(thread, counter, minions) fcc_send(SHIRE_OWN, thread, counter, minions)
#define SEND_FCC(thread, counter, minions) fcc_send((uint32_t)(thread), (uint32_t)(counter), minions)
