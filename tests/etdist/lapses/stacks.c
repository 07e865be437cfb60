/* Harts with frames of WORDS words. */
#include <platform.h>

struct arguments { uint32_t *out; uint64_t who, used; };
enum { ALL, ONE_ALONE, ONE_AMONG_BUSY, ONE_AMONG_WAITING, ONE_AFTERWARDS, LAST_OF_A_SHIRE };

#ifdef OWN_STACKS
__attribute__((aligned(64))) char stacks[256 + 16][1024];
__asm__(".section .text.init, \"ax\"; .globl _start; _start: la sp, stacks + 1024 * 272\n"
        "csrr t0, hartid; slli t0, t0, 10; sub sp, sp, t0; call entry_point\n"
        "mv a1, a0; li a0, 8; li a2, 0; ecall; .text");
#endif

static __attribute__((noinline)) uint32_t deep(uint64_t used)
{
    volatile uint32_t words[WORDS];
    uint32_t sum = 0;
    for (uint64_t i = 0; i < used; i++)
        words[i] = get_hart_id();
    for (uint64_t i = 0; i < used; i++)
        sum += words[i];
    return sum;
}

int64_t entry_point(const struct arguments *args)
{
    volatile uint32_t own = get_hart_id();
    bool is_deep = args->who == ALL || own == (args->who == LAST_OF_A_SHIRE ? 63 : 0);
    if (args->who == ONE_AFTERWARDS)
        et_barrier(ET_BARRIER_SHIRE);
    if (is_deep)
        args->out[16 * own] = deep(args->used);
    for (int i = 0; i < 20000 && (args->who == ONE_AMONG_BUSY || args->who == LAST_OF_A_SHIRE); i++)
        NOP
    if (args->who == ONE_AMONG_WAITING)
        et_barrier(ET_BARRIER_SHIRE);
    return 0;
}
