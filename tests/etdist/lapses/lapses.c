/* Mistakes that a card lets pass in silence. Build with -DKERNEL=name. */
#include <platform.h>

struct arguments { uint32_t *a, *b; int64_t index; };
#define CASE(name) ETDIST_INLINE void name(const struct arguments *args, uint64_t at)

CASE(store) { *(volatile uint32_t *)at = 0xBAD; }
CASE(load) { args->b[0] = *(volatile uint32_t *)at; }
CASE(global_store) { atomic_store_global_32((uint32_t *)at, 0xBAD); }
CASE(global_load) { args->b[0] = atomic_load_global_32((uint32_t *)at); }
CASE(local_add) { atomic_add_local_32((uint32_t *)at, 1); }
CASE(scatter) { __asm__ volatile("fbci.pi f0, 0; fscw.ps f0, f0(%0)" : : "r"(at) : "f0", "memory"); }
CASE(gather) { __asm__ volatile("fbci.pi f0, 0; fgw.ps f1, f0(%0)" : : "r"(at) : "f0", "f1", "memory"); }
CASE(tensor_in) { tensor_load(0, 0, 0, 0, 0, at & -64, 0, 0, 64, 0); }
CASE(tensor_out) { tensor_store(0, 0, 0, 0, at & -16, 0, 64); }
CASE(evict_only) { evict_past_l2((void *)at, 16, 64); }
CASE(overrun) { for (int64_t i = 0; i <= args->index; i++) ((volatile uint32_t *)args->a)[i] = 1; }

CASE(null_load) { tensor_load(0, 0, 0, 0, 0, 0, 0, 0, 64, 0); }
CASE(null_store) { tensor_store(0, 0, 3, 0, 0, 0, 64); }
CASE(null_evict) { evict_past_l2(0, 1, 64); }
CASE(bad_transform) { tensor_load(0, 0, 0, 3, 0, at, 0, 0, 64, 0); }
CASE(unpaired) { tensor_fma(0, 3, 15, 15, 0, 0, 0, 0, 1, 0, 0, 0, 1); }
CASE(own_partner) { __asm__ volatile("csrw tensor_reduce, %0" : : "r"(1 << 16 | get_minion_id() << 3)); }
CASE(no_scratchpad)
{
    ucache_control(false, 0, 0);
    tensor_load(0, 0, 0, 0, 0, at, 0, 0, 64, 0);
}

CASE(icache_counter) { __asm__ volatile("csrr t0, hpmcounter7" : : : "t0"); }

CASE(mode_change)
{
    args->b[0] = 42;
    FENCE
    if (args->index) {
        evict_to_l2(args->b, 1, 64);
        WAIT_CACHEOPS
    }
    ucache_control(false, 0, 0);
}

int64_t entry_point(const struct arguments *args)
{
    if (get_hart_id() == 70)
        KERNEL(args, (uint64_t)(args->a + args->index));
    return 0;
}
