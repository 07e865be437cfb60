/* One hart times single tensor loads, each of another block that it has put at a level. It reports
 * each as if a different hart had made it. */
#include "probe.h"

typedef struct {
    result *results;
    const uint64_t *offsets;
    uint64_t memory, blocks, lines, level;
} arguments;

int64_t entry_point(const arguments *args)
{
    arguments a = *args;
    if (get_hart_id())
        return 0;
    for (uint64_t n = 0; n < a.blocks; n++) {
        uint64_t block = a.memory + a.offsets[n];
        for (uint64_t line = 0; line < a.lines; line++)
            *(volatile uint64_t *)(block + line * LINE_BYTES);
        FENCE
        cache_ops_evict_va(0, a.level, block, a.lines - 1, LINE_BYTES, 0);
        WAIT_CACHEOPS
        for (uint64_t start = clock(); clock() - start < 2000;)
            ;
        uint64_t start = clock();
        tensor_load(0, 0, 0, PLAIN, 0, block, 0, a.lines - 1, LINE_BYTES, 0);
        tensor_wait(TENSOR_LOAD_WAIT_0);
        a.results[n].cycles = clock() - start;
    }
    return 0;
}
