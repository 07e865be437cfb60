/* Ways in which harts wait for each other. Each ends if `is_served`, and most hang if not. */
#include <platform.h>

typedef volatile uint32_t word;

typedef struct {
    word *shared; /* two pages, in DRAM or in an L2SCP */
    word *results;
    uint64_t way, is_served, leader;
} arguments;

enum { LINE = 16, PAGE = 1024, ROUNDS = 2, MANY = 3000 };

/* The test reads these names, which count from 0. */
enum way {
    WAIT_CREDIT, WAIT_CREDIT_POLL, WAIT_ATOMIC, WAIT_GLOBAL_LOAD, WAIT_EVICT, WAIT_UNAWAITED_EVICT,
    WAIT_SHORT_DELAY, WAIT_LONG_DELAY, WAIT_BACK_OFF, WAIT_STORE, WAIT_STORE_AND_EVICT,
    WAIT_STORE_BESIDE, WAIT_STORE_AND_FENCE, WAIT_LOCAL_STORE, WAIT_COMPARE, WAIT_SCAN,
    WAIT_REMOTE_BARRIER,
    STALE_PLAIN, STALE_DELAY,
    LOCK_SWAP, LOCK_COMPARE, LOCK_TEST_FIRST, LOCK_DELAY, LOCK_TICKET,
    STREAM_SWAPS, STREAM_ADDS, STREAM_EVICTS, STREAM_HALVES, STREAM_TENSORS,
    QUIET_ADDS, QUIET_TOGGLES, QUIET_TICKETS,
};

#define READ atomic_load_global_32
#define WRITE atomic_store_global_32

static void delay(uint64_t count)
{
    while (count--)
        NOP
}

static void start_evict(word *line) { evict_va(0, (uint64_t)line >> 32 ? to_L3 : to_L2, (uint64_t)line, 0, 0, 0); }

static void evict_line(word *line)
{
    FENCE
    start_evict(line);
    WAIT_CACHEOPS
}

static uint32_t load_global(word *address)
{
    uint32_t value;
    __asm__ volatile("flwg.ps f0, (%1); fmv.x.w %0, f0" : "=r"(value) : "r"(address) : "f0", "memory");
    return value;
}

static void wait_for(enum way way, word *flag, word *own, uint64_t leader)
{
    switch (way) {
    case WAIT_CREDIT: fcc_consume(0); break;
    case WAIT_CREDIT_POLL: while (!read_fcc(FCC_0)) {} break;
    case WAIT_ATOMIC: while (!READ(flag)) {} break;
    case WAIT_GLOBAL_LOAD: while (!load_global(flag)) {} break;
    case WAIT_EVICT: while (!*flag) evict_line(flag); break;
    case WAIT_UNAWAITED_EVICT: while (!*flag) start_evict(flag); break;
    case WAIT_SHORT_DELAY: while (!READ(flag)) delay(100); break;
    case WAIT_LONG_DELAY: while (!READ(flag)) delay(2000); break;
    case WAIT_BACK_OFF: for (int pause = 1; !READ(flag); pause *= 1 + (pause < 64)) delay(pause); break;
    case WAIT_STORE: while (!READ(flag)) *own = 1; break;
    case WAIT_STORE_AND_EVICT: while (!READ(flag)) { *own = 1; evict_line(own); } break;
    case WAIT_STORE_BESIDE: while (!READ(flag)) WRITE(flag + 1, 1); break;
    case WAIT_STORE_AND_FENCE: while (!READ(flag)) { atomic_store_global_8((void *)own, 1); FENCE } break;
    case WAIT_LOCAL_STORE: while (!READ(flag)) atomic_store_local_32(own, 1); break;
    case WAIT_COMPARE: while (!atomic_compare_and_exchange_global_32(flag, 1, 1)) {} break;
    case WAIT_SCAN: for (int n = 0; !READ(flag + n * LINE); n = (n + 1) % 3) {} break;
    case WAIT_REMOTE_BARRIER: while (!READ_FLB(leader / 64, 5)) {} break;
    case STALE_PLAIN: while (!*flag) {} break;
    default: while (!*flag) delay(37);
    }
}

static void serve(enum way way, word *flag, uint64_t shires)
{
    if (way == WAIT_REMOTE_BARRIER)
        flbarrier(5, 9);
    else if (way <= WAIT_CREDIT_POLL)
        etdist_release_shires(shires, ETDIST_BOTH_HARTS, FCC_0);
    else
        WRITE(flag, 1);
}

static void take(enum way way, word *lock)
{
    switch (way) {
    case LOCK_SWAP: while (atomic_exchange_global_32(lock, 1)) {} break;
    case LOCK_COMPARE: while (atomic_compare_and_exchange_global_32(lock, 0, 1)) {} break;
    case LOCK_TEST_FIRST: while (READ(lock) || atomic_or_global_32(lock, 1)) {} break;
    case LOCK_DELAY: while (atomic_exchange_global_32(lock, 1)) delay(100); break;
    default: for (uint32_t ticket = atomic_add_global_32(lock, 1); READ(lock + 1) != ticket;) {}
    }
}

/* Returns the last count that this hart made. */
static uint32_t count_under_lock(enum way way, word *lock, bool releases)
{
    uint32_t count = 0;
    for (int round = 0; round < ROUNDS; round++) {
        take(way, lock);
        count = ++lock[LINE];
        evict_line(lock + LINE);
        if (releases && way == LOCK_TICKET)
            atomic_add_global_32(lock + 1, 1);
        else if (releases)
            WRITE(lock, 0);
    }
    return count;
}

/* Without a rest, and without repeating itself. */
static void stream(enum way way, word *line, word *stop)
{
    for (uint32_t n = 1; !READ(stop); n++) {
        if (way == STREAM_SWAPS)
            WRITE(line, n);
        else if (way == STREAM_ADDS)
            atomic_add_global_32(line, 1);
        else if (way == STREAM_EVICTS)
            *line = n, evict_line(line);
        else if (way == STREAM_HALVES)
            atomic_store_global_16((void *)line, n);
        else if (get_thread_id() == 0)
            __asm__ volatile("fbcx.ps f0, %0; csrw tensor_store, %1; csrwi tensor_wait, 8"
                             : : "r"(n), "r"((uint64_t)line | 3ULL << 55) : "f0", "memory");
    }
}

/* Its registers repeat, as in a spin, but memory moves on. */
static void work_quietly(enum way way, word *line, word *stop)
{
    if (way == QUIET_TICKETS)
        __asm__ volatile("1: amoaddg.w t0, %0, (%1); slt t0, t0, %2; bnez t0, 1b"
                         : : "r"(1), "r"(line), "r"(MANY) : "t0", "memory");
    while (!READ(stop)) {
        if (way == QUIET_ADDS)
            __asm__ volatile("amoaddg.w zero, %0, (%1)" : : "r"(1), "r"(line) : "memory");
        for (int n = 0; n < 2 && way == QUIET_TOGGLES; n++) {
            atomic_store_global_8((void *)line, n);
            FENCE
        }
    }
}

static void watch(enum way way, word *line, word *stop)
{
    if (way == QUIET_ADDS || way == QUIET_TICKETS)
        while (READ(line) < MANY) {}
    else
        for (uint32_t changes = 0, last = 0, value; changes < 20; last = value)
            changes += (value = READ(line)) != last;
    WRITE(stop, 1);
}

int64_t entry_point(const arguments *args, const kernel_environment_t *env)
{
    word *shared = args->shared, *own = args->results + get_hart_id() * LINE;
    enum way way = args->way;
    uint32_t result = 1;
    if (LOCK_SWAP <= way && way <= LOCK_TICKET) {
        result = count_under_lock(way, shared, args->is_served);
    } else if (get_hart_id() != args->leader) {
        if (way < LOCK_SWAP)
            wait_for(way, shared, own, args->leader);
        else if (way < QUIET_ADDS)
            stream(way, shared, shared + PAGE);
        else if (get_hart_id() == 0)
            work_quietly(way, shared, shared + PAGE);
        if (way < LOCK_SWAP && get_hart_id() == 0)
            fcc_send(args->leader / 64, THREAD_0, FCC_1, UINT32_MAX);
    } else if (way < LOCK_SWAP) {
        for (int trip = 0; trip < 30; trip++) /* many steps that tell nobody anything */
            delay(1000 + READ_FLB(0, 0));
        if (args->is_served)
            serve(way, shared, env->shire_mask);
        fcc_consume(FCC_1); /* or its shire's last write-backs would wake the others */
    } else {
        watch(way, shared, shared + PAGE);
    }
    own[1] = result;
    return 0;
}
