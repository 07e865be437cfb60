/* Stages that add to each word of a buffer per shire, and write the sums to a second one. */
#include "probe.h"

enum { BLOCK_BYTES = 512 };

typedef struct {
    result *results;
    uint64_t memory; /* 0 for the L2 scratchpads */
    uint64_t bytes, distance, stages;
} arguments;

#define EACH_REGISTER(code) ".irp n, 0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15\n" code "\n.endr\n"

static inline uint64_t part_of(arguments a, uint64_t shire, uint64_t stage)
{
    uint64_t buffer = a.memory ? a.memory + (stage % 2 * 32 + shire) * a.bytes
                               : scratchpad_of(shire) + stage % 2 * a.bytes;
    return buffer + get_minion_id() % MINIONS_PER_SHIRE * (a.bytes / MINIONS_PER_SHIRE);
}

int64_t entry_point(const arguments *args, environment *env)
{
    arguments a = *args;
    if (get_thread_id())
        return 0;
    uint64_t part_bytes = a.bytes / MINIONS_PER_SHIRE;
    for (uint64_t offset = 0; offset < part_bytes; offset += BLOCK_BYTES)
        tensor_store(0, 0, 1, 15, part_of(a, get_shire_id(), 0) + offset, 0, 32);
    tensor_wait(TENSOR_STORE_WAIT);
    meet_in_chip(env);

    uint64_t start = clock();
    for (uint64_t stage = 0; stage < a.stages; stage++) {
        uint64_t from = part_of(a, (get_shire_id() - a.distance) % 32, stage);
        uint64_t to = part_of(a, get_shire_id(), stage + 1);
        for (uint64_t offset = 0; offset < part_bytes; offset += BLOCK_BYTES) {
            asm volatile(EACH_REGISTER("flw.ps f\\n, 32 * \\n(%0)") EACH_REGISTER("fadd.ps f\\n, f\\n, f16")
                         :
                         : "r"(from + offset)
                         : "memory");
            tensor_store(0, 0, 1, 15, to + offset, 0, 32);
        }
        tensor_wait(TENSOR_STORE_WAIT);
        meet_in_chip(env);
    }
    report(a.results, start);
    return 0;
}
