/* The first hart of each shire takes a lock three times, and holds it for some steps of a loop. */
#include <etsoc/isa/atomic.h>
#include <etsoc/isa/hart.h>

typedef struct {
    uint32_t *lock;
    uint64_t steps;
} arguments;

int64_t entry_point(const arguments *args)
{
    arguments a = *args;
    for (int turn = 0; turn < 3 && get_hart_id() % 64 == 0; turn++) {
        uint64_t left = a.steps;
        while (atomic_exchange_global_32(a.lock, 1)) {}
        asm volatile("0: addi %0, %0, -1\n bnez %0, 0b" : "+r"(left));
        atomic_store_global_32(a.lock, 0);
    }
    return 0;
}
