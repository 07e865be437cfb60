/* Each thread takes a key down a search tree that is spread over the shires. It moves to each node
 * rather than fetch it, and adds the weights that it has passed to its leaf's total.
 * Node i has the children 2i and 2i + 1, and node 1 is the root. */
#include <algorithm>
#include <etdist/flow.h>

using namespace flow;

struct Node {
    uint32_t split, weight;

    uint32_t child(uint32_t index, uint32_t key) const { return 2 * index + (key >= split); }
};

struct Arguments {
    const Node *nodes;
    const uint32_t *keys;
    uint32_t *totals;
    uint32_t leaves, key_count;
};

/* Every thread passes the first nodes, so they have the most copies. */
constexpr uint32_t TOP = 16, MIDDLE = 64;

static Thread walk(uint32_t key, uint32_t leaves, Everywhere<Node> top, Copies<Node> middle, Home<Node> bottom,
                   Home<uint32_t> totals)
{
    uint32_t index = 1, weight = 0;
    while (index < leaves) {
        if (index >= TOP)
            co_await (index < MIDDLE ? at(middle, index) : at(bottom, index));
        Node node = index < TOP ? top[index] : index < MIDDLE ? middle[index] : bottom[index];
        weight += node.weight;
        index = node.child(index, key);
    }
    co_await (emit(totals, index - leaves) += weight);
}

extern "C" int64_t entry_point(const Arguments *args, const kernel_environment_t *env)
{
    Chip chip(env);
    Everywhere<Node> top(chip, std::min(TOP, args->leaves), args->nodes);
    Copies<Node> middle(chip, std::min(MIDDLE, args->leaves), 2, args->nodes);
    Home<Node> bottom(chip, args->leaves, Layout::interleaved, args->nodes);
    Home<uint32_t> totals(chip, args->leaves, Layout::sharded);
    Threads threads(chip);
    chip.start();

    threads.run(args->key_count, [&](uint32_t i) { return walk(args->keys[i], args->leaves, top, middle, bottom, totals); });
    totals.save(args->totals);
    return 0;
}
