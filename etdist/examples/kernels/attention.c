/* FlashAttention: softmax(scale Q K^T) V on fp16 inputs, without ever holding all the scores.
 *
 * A team of `splits` minions takes a tile of queries, and each member a slice of the keys. In a
 * minion, hart 1 repacks K into the L2 scratchpad while hart 0 drives the tensor unit. At the end
 * the team's first minion merges the partial results. */
#include "evict.h"
#include "tile.h"
#include <etdist/simd.h>
#include <etsoc/isa/barriers.h>

enum { HEAD_SIZE = 64, QUERY_TILE = 8, KEY_TILE = 16, HALVES_PER_LINE = 32, KEY_BUFFERS = 2 };

typedef uint16_t half;
typedef half token[HEAD_SIZE];

typedef struct {
    const token *q;          /* [heads][queries] */
    const token *k, *v;      /* [heads][keys] */
    float (*out)[HEAD_SIZE]; /* [heads][queries] */
    uint32_t heads, queries, keys;
    uint32_t splits; /* a power of two, up to 32 */
    float scale;
} arguments;

/* The softmax over the keys so far. Scores are scaled so that their base is 2. */
typedef struct OWN_LINES {
    float largest[QUERY_TILE], total[QUERY_TILE];
    float weighted[QUERY_TILE][HEAD_SIZE];
} partial;

/* A key's even and odd elements in a line each. Transposed, that is the interleaved B of an FMA. */
typedef struct OWN_LINES {
    half even[HALVES_PER_LINE], odd[HALVES_PER_LINE];
} packed_key;

typedef struct {
    packed_key keys[KEY_BUFFERS][KEY_TILE];
    half weights[QUERY_TILE][HALVES_PER_LINE];
    token last_values[KEY_TILE];
    partial result;
} workspace;

/* One per minion, a page into the shire's own L2 scratchpad. */
#define WORKSPACES ((workspace *)0xBF801000)

/* Lines of the L1 scratchpad. Weights and values take the place of the keys. */
enum { Q_LINE = 0, K_LINE = 2 * QUERY_TILE, WEIGHT_LINE = K_LINE, V_LINE = WEIGHT_LINE + QUERY_TILE };

typedef struct {
    uint64_t first_query, rows; /* no rows: the team sits this round out */
    range keys;
} task;

static uint64_t own_minion(void) { return get_minion_id() % MINIONS_PER_SHIRE; }

/* Each hart has a semaphore: hart 0's counts full key buffers, and hart 1's free ones. */
static void post_to_sibling(void) { fcc_send(THIS_SHIRE, !get_thread_id(), FCC_1, 1ULL << own_minion()); }
static void wait_for_sibling(void) { wait_fcc(FCC_1); }

static void first_harts_barrier(void) { shire_barrier(0, FCC_0, MINIONS_PER_SHIRE, UINT32_MAX, 0); }

/* Hart 1 */

static void pack_keys(packed_key *to, const token *keys, uint64_t count)
{
    for (uint64_t key = 0; key < KEY_TILE; key++)
        for (uint64_t i = 0; i < HEAD_SIZE; i += HALVES_PER_LINE) {
            u32x8 first = key < count ? u32x8_load(&keys[key][i]) : u32x8_splat(0);
            u32x8 second = key < count ? u32x8_load(&keys[key][i + 2 * SIMD_LANES]) : u32x8_splat(0);
            u32x8_store(&to[key].even[i / 2], u32x8_pack_low_halves(first, second));
            u32x8_store(&to[key].odd[i / 2], u32x8_pack_low_halves(first >> 16, second >> 16));
        }
    evict_and_wait(to_L2, to, KEY_TILE * sizeof *to);
}

static void supply_keys(const arguments *args, task job, workspace *space, uint64_t *tiles_passed)
{
    for (uint64_t key = job.keys.begin; key < job.keys.end; key += KEY_TILE, ++*tiles_passed) {
        if (*tiles_passed >= KEY_BUFFERS)
            wait_for_sibling();
        pack_keys(space->keys[*tiles_passed % KEY_BUFFERS], args->k + key, job.keys.end - key);
        post_to_sibling();
    }
}

/* Hart 0. The two functions that use the tensor unit's registers hold no floats of their own. */

static __attribute__((noinline)) void score(float scores[][TILE], const packed_key *keys, uint64_t rows)
{
    GIVE_UP_FLOAT_REGISTERS();
    wait_for_sibling();
    load_lines(K_LINE, TILE, TRANSPOSE_16, keys->even, LINE_BYTES);
    load_lines(K_LINE + TILE, TILE, TRANSPOSE_16, keys->even + TILE, LINE_BYTES);
    wait_for_loads();
    post_to_sibling();
    multiply_lines(FP16, Q_LINE, rows, K_LINE, TILE, true, false);
    multiply_lines(FP16, Q_LINE + QUERY_TILE, rows, K_LINE + TILE, TILE, false, true);
    copy_tile(scores, rows);
}

static __attribute__((noinline)) void weigh(float sums[][TILE], const half *columns, uint64_t rows)
{
    GIVE_UP_FLOAT_REGISTERS();
    load_lines(V_LINE, KEY_TILE / 2, INTERLEAVE_16, columns, sizeof(token));
    wait_for_loads();
    multiply_lines(FP16, WEIGHT_LINE, rows, V_LINE, KEY_TILE / 2, true, true);
    copy_tile(sums, rows);
}

static float power_of_two(float exponent) { return f32x8_exp2(f32x8_splat(exponent))[0]; }

/* Raises a row's largest score, and returns the factor by which its old sums shrink. */
static float raise_largest(partial *result, uint64_t row, float score)
{
    float old = result->largest[row];
    result->largest[row] = __builtin_fmaxf(old, score);
    return power_of_two(old - result->largest[row]);
}

/* One step of the online softmax: turns a row of scores into fp16 weights. */
static float soften(workspace *space, uint64_t row, const float *scores, float scale)
{
    partial *result = &space->result;
    f32x8 left = f32x8_load(scores) * scale;
    f32x8 right = f32x8_load(scores + SIMD_LANES) * scale;
    float shrink = raise_largest(result, row, f32x8_reduce_max(f32x8_max(left, right)));
    left = f32x8_exp2(left - result->largest[row]);
    right = f32x8_exp2(right - result->largest[row]);
    result->total[row] = result->total[row] * shrink + f32x8_sum(left + right);
    u32x8_store(space->weights[row], u32x8_pack_low_halves(f32x8_to_f16(left), f32x8_to_f16(right)));
    return shrink;
}

static void blend(float *own, float own_factor, const float *other, float other_factor, uint64_t count)
{
    for (uint64_t i = 0; i < count; i += SIMD_LANES)
        f32x8_store(own + i, f32x8_load(own + i) * own_factor + f32x8_load(other + i) * other_factor);
}

/* A tensor load takes whole tiles, so the last few values are copied and padded with zeros. */
static const token *whole_tile(workspace *space, const token *values, uint64_t count)
{
    if (count == KEY_TILE)
        return values;
    for (uint64_t key = 0; key < KEY_TILE; key++)
        for (uint64_t i = 0; i < HEAD_SIZE; i += 2 * SIMD_LANES)
            u32x8_store(&space->last_values[key][i], key < count ? u32x8_load(&values[key][i]) : u32x8_splat(0));
    evict_and_wait(to_L2, space->last_values, sizeof space->last_values);
    return space->last_values;
}

static void attend_to_tile(workspace *space, const packed_key *keys, const token *values, uint64_t count,
                           uint64_t rows, float scale)
{
    OWN_LINES float tile[QUERY_TILE][TILE];
    float shrink[QUERY_TILE];
    score(tile, keys, rows);
    for (uint64_t row = 0; row < rows; row++) {
        for (uint64_t missing = count; missing < KEY_TILE; missing++)
            tile[row][missing] = -__builtin_inff();
        shrink[row] = soften(space, row, tile[row], scale);
    }
    evict_and_wait(to_L2, space->weights, rows * LINE_BYTES);
    load_lines(WEIGHT_LINE, rows, PLAIN, space->weights, LINE_BYTES);

    values = whole_tile(space, values, count);
    for (uint64_t column = 0; column < HEAD_SIZE; column += TILE) {
        weigh(tile, *values + column, rows);
        for (uint64_t row = 0; row < rows; row++)
            blend(&space->result.weighted[row][column], shrink[row], tile[row], 1, TILE);
    }
}

static void attend(const arguments *args, task job, workspace *space, uint64_t *tiles_passed)
{
    const float log2_e = 1.44269504f;
    partial *result = &space->result;
    for (uint64_t row = 0; row < job.rows; row++) {
        result->largest[row] = -__builtin_inff();
        result->total[row] = 0;
        for (uint64_t i = 0; i < HEAD_SIZE; i += SIMD_LANES)
            f32x8_store(&result->weighted[row][i], f32x8_splat(0));
    }
    const half *queries = args->q[job.first_query];
    load_lines(Q_LINE, job.rows, PLAIN, queries, sizeof(token));
    load_lines(Q_LINE + QUERY_TILE, job.rows, PLAIN, queries + HALVES_PER_LINE, sizeof(token));
    wait_for_loads();

    for (uint64_t key = job.keys.begin; key < job.keys.end; key += KEY_TILE, ++*tiles_passed)
        attend_to_tile(space, space->keys[*tiles_passed % KEY_BUFFERS], args->v + key,
                       min(job.keys.end - key, KEY_TILE), job.rows, args->scale * log2_e);
    evict_and_wait(to_L2, result, sizeof *result);
}

static void merge(const arguments *args, task job, workspace *team)
{
    partial *result = &team->result;
    for (uint64_t member = 1; member < args->splits; member++) {
        const partial *peer = &team[member].result;
        evict_and_wait(to_L2, peer, sizeof *peer);
        for (uint64_t row = 0; row < job.rows; row++) {
            float own_factor = raise_largest(result, row, peer->largest[row]);
            float peer_factor = power_of_two(peer->largest[row] - result->largest[row]);
            result->total[row] = result->total[row] * own_factor + peer->total[row] * peer_factor;
            blend(result->weighted[row], own_factor, peer->weighted[row], peer_factor, HEAD_SIZE);
        }
    }
    for (uint64_t row = 0; row < job.rows; row++) {
        f32x8 factor = f32x8_reciprocal(f32x8_splat(result->total[row]));
        for (uint64_t i = 0; i < HEAD_SIZE; i += SIMD_LANES)
            f32x8_store(&args->out[job.first_query + row][i], f32x8_load(&result->weighted[row][i]) * factor);
    }
}

static task task_of(const arguments *args, uint64_t query_tile, uint64_t member)
{
    uint64_t tiles_per_head = divide_up(args->queries, QUERY_TILE);
    uint64_t head = query_tile / tiles_per_head, query = query_tile % tiles_per_head * QUERY_TILE;
    if (head >= args->heads)
        return (task){0};
    range keys = share(args->keys, KEY_TILE, member, args->splits);
    return (task){.first_query = head * args->queries + query,
                  .rows = min(args->queries - query, QUERY_TILE),
                  .keys = {head * args->keys + keys.begin, head * args->keys + keys.end}};
}

int64_t entry_point(const arguments *args, environment *env)
{
    if (args->keys == 0 || args->splits == 0 || MINIONS_PER_SHIRE % args->splits || !(args->scale > 0))
        return -1;
    uint64_t teams = MINIONS_PER_SHIRE / args->splits;
    uint64_t team = own_minion() / args->splits, member = own_minion() % args->splits;
    uint64_t query_tiles = args->heads * divide_up(args->queries, QUERY_TILE), tiles_passed = 0;
    workspace *space = &WORKSPACES[own_minion()];

    for (uint64_t first = shire_rank(env) * teams; first < query_tiles; first += shire_count(env) * teams) {
        task job = task_of(args, first + team, member);
        if (get_thread_id() == 1) {
            supply_keys(args, job, space, &tiles_passed);
            continue;
        }
        if (job.rows)
            attend(args, job, space, &tiles_passed);
        first_harts_barrier();
        if (job.rows && member == 0)
            merge(args, job, space);
        /* No member starts on new queries while its result is being read. */
        first_harts_barrier();
    }

    if (get_thread_id() == 0)
        return get_tensor_error() ? -1 : 0;
    for (uint64_t unreturned = min(tiles_passed, KEY_BUFFERS); unreturned; unreturned--)
        wait_for_sibling();
    return 0;
}
