/* The chip in raw assembly, which any RISC-V compiler takes. `bug` is 0 in a correct kernel. */
#include <stdint.h>

typedef volatile uint32_t word;
typedef struct __attribute__((aligned(64))) {
    word words[16];
} line;

typedef struct arguments {
    void (*kernel)(const struct arguments *, unsigned hart, unsigned bug);
    uint64_t bug;
    line *data, *flags, *verdicts;
    word *blank; /* 100 bytes that nobody has written */
} arguments;

#define KERNEL(name) void name(const arguments *args, unsigned hart, unsigned bug)
#define DATA(n) (args->data[n].words)
#define FLAG(n) (args->flags[n].words)
#define L2SCP(shire) ((line *)(0x80000000ul + ((uint64_t)(shire) << 23)))

enum { L2 = 1, L3 = 2 };
enum { SHIRES = 2, OWN = 0xFF, FAR = 64 /* a hart of the other shire */ };
enum { LOAD = 0, CACHE_OPS = 6, FMA = 7, STORE = 8, TRANSFER = 9 };

#define CSR(number, value) __asm__ volatile("csrw " #number ", %0" ::"r"((uint64_t)(value)) : "memory")
#define CSR_X31(number, value, x31)                                                              \
    __asm__ volatile("mv x31, %1\n csrw " #number ", %0" ::"r"((uint64_t)(value)), "r"((uint64_t)(x31)) \
                     : "x31", "memory")
#define fence() __asm__ volatile("fence" ::: "memory")
#define wait(event) CSR(0x830, event)
#define start_evict(level, at, lines) CSR_X31(0x89F, (uint64_t)(level) << 58 | ((uint64_t)(at) & -64) | (lines - 1), 64)
#define start_flush(level, at, lines) CSR_X31(0x8BF, (uint64_t)(level) << 58 | ((uint64_t)(at) & -64) | (lines - 1), 64)
#define tensor_load(first, at, stride, rows) CSR_X31(0x83F, (uint64_t)(first) << 53 | (uint64_t)(at) | (rows - 1), stride)
#define store_scratchpad(first, at) CSR_X31(0x87F, (uint64_t)(first) << 56 | 1ul << 48 | (uint64_t)(at), 64)
#define store_f0(at, bytes) CSR_X31(0x87F, (bytes / 16ul - 1) << 55 | (uint64_t)(at), 64)
#define square_first_word() CSR(0x801, 1)
#define send(minion) CSR(0x800, 1 << 16 | (minion) << 3)
#define receive(minion) CSR(0x800, 8 << 24 | 1 << 16 | (minion) << 3 | 1)
#define set_f0(value) __asm__ volatile("fmv.w.x f0, %0" ::"r"(value) : "f0")
#define get_f0() ({ uint32_t f0; __asm__ volatile("fmv.x.w %0, f0" : "=r"(f0)); f0; })

enum { ADD_L = 0x00, ADD_G = 0x01, SWAP_L = 0x04, SWAP_G = 0x05, OR_L = 0x20, OR_G = 0x21 };
#define atomic(operation, at, value)                                     \
    ({                                                                   \
        uint32_t old;                                                    \
        __asm__ volatile(".insn r 0x3b, 2, %3, %0, %1, %2"               \
                         : "=r"(old)                                     \
                         : "r"(at), "r"((uint32_t)(value)), "i"(operation) \
                         : "memory");                                    \
        old;                                                             \
    })
/* With no register for the result, nobody can take it for one that is returned. */
#define post(operation, at, value) \
    __asm__ volatile(".insn r 0x3b, 2, %2, x0, %0, %1" ::"r"(at), "r"((uint32_t)(value)), "i"(operation) : "memory")
#define load(at) atomic(OR_G, at, 0)
#define store(at, value) post(SWAP_G, at, value)
#define store_byte_globally(at, value) \
    __asm__ volatile(".insn r 0x3b, 3, 0x09, x0, %0, %1" ::"r"(at), "r"(value) : "memory")

/* The host counts the right answers and the wrong ones. */
#define expect(got, wanted) post(ADD_G, &args->verdicts->words[(got) != (wanted)], 1)

static inline void evict(unsigned level, const volatile void *at)
{
    fence();
    start_evict(level, at, 1);
    wait(CACHE_OPS);
}

static inline volatile uint64_t *esr(unsigned shire, unsigned offset)
{
    return (volatile uint64_t *)(0x100000000ul + ((uint64_t)shire << 22) + offset);
}

static inline void give_credit(unsigned hart, unsigned counter)
{
    *esr(hart / 64, 0x3400C0 + 16 * (hart & 1) + 8 * counter) = 1ul << hart % 64 / 2;
}

#define take_credit(counter) CSR(0x821, counter)
#define join(barrier, harts)                                                                      \
    ({                                                                                            \
        uint64_t last;                                                                            \
        __asm__ volatile("csrrw %0, 0x820, %1" : "=r"(last) : "r"((harts - 1ul) << 5 | (barrier)) : "memory"); \
        last;                                                                                     \
    })

static inline void shire_barrier(void)
{
    if (join(0, 64)) {
        *esr(OWN, 0x3400C0) = UINT32_MAX;
        *esr(OWN, 0x3400D0) = UINT32_MAX;
    }
    take_credit(0);
}

static inline void barrier_of(const arguments *args, unsigned shires)
{
    if (join(1, 64) && (atomic(ADD_G, FLAG(15), 1) + 1) % shires == 0)
        for (unsigned shire = 0; shire < SHIRES; shire++) {
            *esr(shire, 0x3400C0) = UINT32_MAX;
            *esr(shire, 0x3400D0) = UINT32_MAX;
        }
    take_credit(0);
}

#define chip_barrier() barrier_of(args, SHIRES)

int64_t entry_point(const arguments *args)
{
    uint64_t hart;
    __asm__ volatile("csrr %0, 0xCD0" : "=r"(hart));
    args->kernel(args, hart, args->bug);
    return 0;
}
