/* Small uses of the library. The arguments pick one, so that those of a file share a build. */
#include <etdist/flow.h>

using namespace flow;

struct Arguments {
    uint32_t *out;
    const float *in;
    uint32_t scenario, p[9];

    Group group(uint32_t at) const { return {p[at], p[at + 1], p[at + 2]}; }
};

#define SCENARIO(name) static __attribute__((noinline)) void name(Chip &chip, const Arguments &args)

#define ENTRY_POINT(...)                                                                   \
    extern "C" int64_t entry_point(const Arguments *args, const kernel_environment_t *env) \
    {                                                                                      \
        void (*const SCENARIOS[])(Chip &, const Arguments &) = {__VA_ARGS__};              \
        Chip chip(env);                                                                    \
        SCENARIOS[args->scenario](chip, *args);                                            \
        return 0;                                                                          \
    }
