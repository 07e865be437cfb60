/* Minion g copies chunks g, g + 1024, ... of a buffer into the L2 scratchpad, two at a time.
 * Nothing reads them, so all of a shire's minions use the same two places there. */
#include "probe.h"

typedef struct {
    uint64_t memory, bytes, lines, most_in_flight;
} arguments;

int64_t entry_point(const arguments *args)
{
    arguments a = *args;
    if (get_thread_id())
        return 0;
    cache_ops_ucache_control(true, 0, a.most_in_flight);
    uint64_t chunk = a.lines * LINE_BYTES, id = 0;
    for (uint64_t at = get_minion_id() * chunk; at + chunk <= a.bytes; at += 1024 * chunk, id ^= 1) {
        et_tensor_load_l2scp_conf_t load = {false, id * chunk, a.memory + at, a.lines - 1, LINE_BYTES, id};
        tensor_wait(2 + id);
        et_tensor_load_l2scp(&load);
    }
    tensor_wait(2);
    tensor_wait(3);
    return 0;
}
