/* The kernel of the old records. Each hart takes a ticket, and then does what `job` says. */
#include <etsoc/isa/atomic.h>
#include <platform.h>

enum { COUNT, FAULT, AWAIT, SET, HANG, SPIN };

int64_t entry_point(const uint64_t *args)
{
    uint32_t *words = (uint32_t *)args[0];
    atomic_add_global_32(words, 1);
    if (get_hart_id() % 64)
        return 0;
    if (args[1] == FAULT)
        return *(volatile int *)8;
    if (args[1] == AWAIT)
        while (atomic_load_global_32(words + 16) != 7) {}
    if (args[1] == SET)
        atomic_store_global_32(words + 16, 7);
    if (args[1] == HANG)
        fcc_consume(FCC_0);
    while (args[1] == SPIN)
        ((volatile uint32_t *)words)[32]++;
    return 0;
}
