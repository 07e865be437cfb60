/* The ways to get one float to every hart, and what to compare them with. */
#include <etdist/flow.h>

using namespace flow;

struct Arguments {
    enum { NOTHING, BARRIER, BROADCAST, EMIT, ALL_REDUCE } way;
};

extern "C" int64_t entry_point(const Arguments *args, const kernel_environment_t *env)
{
    Chip chip(env);
    Broadcast<float> tree(chip, all_harts());
    Broadcast<uint64_t> clock(chip, all_harts());
    Port<float> port(chip);
    AllReduce<float> sum(chip, all_harts());
    chip.start();

    /* Shires leave a barrier one by one, which would hide some of the time that follows. */
    uint64_t start = ETDIST_CSR_READ(hpmcounter3) + 25'000;
    clock.broadcast(start);
    while (ETDIST_CSR_READ(hpmcounter3) < start) {}

    float value = me() == 0;
    switch (args->way) {
    case Arguments::NOTHING: return 0;
    case Arguments::BARRIER: chip.barrier(); return 0;
    case Arguments::BROADCAST: tree.broadcast(value); break;
    case Arguments::ALL_REDUCE: sum.all_reduce(value, [](float a, float b) { return a + b; }); break;
    case Arguments::EMIT:
        if (me() == 0)
            port.emit(value, all_harts());
        value = port.wait();
    }
    return value == 1 ? 0 : -1;
}
