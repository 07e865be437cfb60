/* What the erbium/isa headers build on. Erbium is a chip of 16 harts, and its kernels run in one
 * shire here. Its calls are those of etsoc/isa less the shire and the cache level, so its headers
 * put macros of the same names in front of them. */
#pragma once

#include <etsoc/isa/barriers.h>
#include <etsoc/isa/cacheops-umode.h>

/* This section asks `etdist cc` for erbium.ld, unless the build names a script. */
__asm__(".pushsection .etdist_erbium, \"\", @progbits\n.popsection");

/* Erbium's take a semicolon, so they may stand before an `else`. */
#undef NOP
#undef FENCE
#undef WFI
#undef WAIT_CACHEOPS
#define NOP do { ETDIST_STATEMENT("nop") } while (0)
#define FENCE riscv_fence()
#define WFI do { ETDIST_STATEMENT("wfi") } while (0)
#define WAIT_CACHEOPS do { ETDIST_WAIT(6) } while (0)
