/* Hart 0 of some minions repeats one way of meeting. Minion 0 and `other` are the usual pair. */
#include "probe.h"

enum { TRANSFER, RING, TREE, CREDIT, POLLED_CREDIT, SHIRE_BARRIER, CHIP_BARRIER, HOT_LINE, SHIRE_RING };

typedef struct {
    result *results;
    uint32_t *counter;
    uint64_t kind, other, registers, rounds;
} arguments;

static inline void pass_on(uint64_t registers, bool sends_first, uint64_t next, uint64_t previous)
{
    if (sends_first)
        tensor_reduce_send(0, registers, next);
    tensor_reduce_recv(0, TENSOR_REDUCE_OP_FGET, registers, previous);
    if (!sends_first)
        tensor_reduce_send(0, registers, next);
}

static inline void reduce_and_broadcast(uint64_t levels)
{
    for (uint64_t level = 0; level < levels; level++)
        tensor_reduce_auto(0, TENSOR_REDUCE_OP_IADD, 1, level);
    while (levels--)
        tensor_broadcast(0, TENSOR_REDUCE_OP_FGET, 1, levels);
}

static inline void bounce_credit(bool sends_first, uint64_t partner, bool polls)
{
    if (sends_first)
        fcc_send(partner / 32, 0, FCC_0, 1ULL << partner % 32);
    while (polls && !fccnb()) {}
    fcc_consume(FCC_0);
    if (!sends_first)
        fcc_send(partner / 32, 0, FCC_0, 1ULL << partner % 32);
}

/* The first round only brings the harts together. */
#define TIME(kind, takes_part, code)                           \
    case kind:                                                 \
        if (!(takes_part))                                     \
            return 0;                                          \
        round = 1;                                             \
        code;                                                  \
        tensor_wait(TENSOR_REDUCE_WAIT);                       \
        start = clock();                                       \
        for (round = 2; round < a.rounds + 2; round++)         \
            code;                                              \
        break

int64_t entry_point(const arguments *args, environment *env)
{
    arguments a = *args;
    uint64_t me = get_minion_id(), partner = me ^ a.other, ring = a.other - 1, start = 0, round;
    bool is_in_pair = !me || !partner;
    if (get_thread_id())
        return 0;
    switch (a.kind) {
        TIME(TRANSFER, is_in_pair, pass_on(a.registers, !me, partner, partner));
        TIME(RING, true, pass_on(a.registers, me % 2, me & ~ring | me + 1 & ring, me & ~ring | me - 1 & ring));
        TIME(TREE, true, reduce_and_broadcast(a.other));
        TIME(CREDIT, is_in_pair, bounce_credit(!me, partner, false));
        TIME(POLLED_CREDIT, is_in_pair, bounce_credit(!me, partner, true));
        TIME(SHIRE_BARRIER, true, meet_in_shire());
        TIME(CHIP_BARRIER, true, meet_in_chip(env));
        TIME(HOT_LINE, true, atomic_add_global_32(a.counter, 1));
        TIME(SHIRE_RING, true, pass_on(a.registers, me / a.other % 2, me + a.other & 1023, me - a.other & 1023));
    }
    tensor_wait(TENSOR_REDUCE_WAIT);
    FENCE
    report(a.results, start);
    return get_tensor_error() ? -1 : 0;
}
