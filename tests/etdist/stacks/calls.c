/* Mistakes that lie under several calls. A comment names each line that a test looks for. */
#include "helpers.h"

#define CSR(name, value) __asm__ volatile("csrw " #name ", %0" : : "r"(value) : "memory")
#define HART ({ int id; __asm__("csrr %0, 0xCD0" : "=r"(id)); id; })
#define CALLED __attribute__((noinline, noclone))
/* This keeps the compiler from merging the call before it with another, or making it a jump. */
#define KEEP_CALL() __asm__ volatile("" : : "i"(__LINE__) : "memory")

enum { TWO_RACES, TWO_CALLERS, FAULT, OVERRUNS, HANG, DISPLACED, WILD_CALL, LATE_LOAD };
typedef struct { uint32_t *p, *q, *large; uint64_t mistake, depth; } arguments;

CALLED static void leaf(uint32_t *target, const arguments *args)
{
    if (args->mistake == HANG)
        while (!get(target)) {}
    if (args->mistake == DISPLACED)
        for (int n = 0; n < 1 << 19; n += 16) get(args->large + n);
    if (args->mistake == WILD_CALL) {
        ((void (*)(void))args->depth)(); /* wild */
        KEEP_CALL();
    }
    if (args->mistake == LATE_LOAD)
        CSR(0x83F, target); /* load */
    else
        put(target, HART + 1); /* leaf */
}

/* Its frame has no fixed size, so only the frame pointer leads to its caller. */
CALLED static void aligned(uint32_t *target, const arguments *args)
{
    volatile char room[16 + args->depth] __attribute__((aligned(64)));
    room[0] = 1;
    leaf(target, args); /* aligned */
    room[1] = room[0];
}

/* Its frame is too large for one addi. */
CALLED static void large(uint32_t *target, const arguments *args)
{
    volatile char room[2600];
    room[args->depth] = room[0] = 1;
    aligned(target, args); /* large */
    room[1] = room[0];
}

int64_t entry_point(const arguments *args)
{
    int hart = HART;
    switch (args->mistake) {
    case TWO_RACES:
        if (hart == 0) put(args->p, 1); /* write p */
        if (hart == 2) put(args->q + 1, 2); /* write q */
        KEEP_CALL();
        if (hart == 4) put(args->large, get(args->p)); /* read p */
        if (hart == 6) args->large[16] = get(args->q + 1) + 1; /* read q */
        break;
    case TWO_CALLERS:
    case DISPLACED:
        if (hart == 0) {
            large(args->p, args); /* first */
            large(args->q, args); /* second */
            KEEP_CALL();
        }
        if (hart == 2) args->large[0] = get(args->p) + get(args->q);
        break;
    case OVERRUNS:
    case LATE_LOAD:
        if (hart == 0) {
            large(args->p + 32, args); /* past p */
            large(args->q + 32, args); /* past q */
            CSR(0x830, 0);
        }
        break;
    default:
        if (hart == 0) large(args->mistake == FAULT ? 0 : args->p, args); /* only */
        KEEP_CALL();
    }
    return 0;
}
