/* FlashAttention: softmax(scale Q K^T) V on the tensor units, without ever holding all the scores.
 *
 * A team of `splits` minions takes a tile of queries, and each member a slice of the keys. In a
 * minion, hart 1 packs keys and values into the L2 scratchpad while hart 0 drives the tensor unit.
 * At the end the team's first minion merges the partial results. */
#include "array.h"
#include "evict.h"
#include "tile.h"
#include <etsoc/isa/barriers.h>

enum { QUERY_TILE = 8, KEY_TILE = 16, KEY_BUFFERS = 2 };
enum { KEYS, VALUES };

typedef struct {
    array out, q;    /* [heads][group][queries][size] */
    array fresh[2];  /* keys and values: [heads][keys][size] */
    array cached[2]; /* [heads][capacity][size]: `past` earlier keys, which the new ones join */
    uint32_t heads, group, queries, keys, size, past, capacity;
    uint32_t teams, splits; /* in each shire, so their product is at most 32 */
    uint32_t is_causal;
    dtype type; /* of the tensor unit's operands */
    float scale;
} arguments;

/* The softmax over the keys so far. Scores are scaled so that their base is 2. */
typedef struct OWN_LINES {
    float largest[QUERY_TILE], total[QUERY_TILE];
    float weighted[]; /* a row of `width` for each query */
} partial;

/* A minion's part of the scratchpad. Packed rows are padded with zeros to whole lines. */
typedef struct {
    char *keys; /* in each buffer, a tile of keys and then their values */
    char *queries, *weights;
    partial *result;
    uint32_t pitch, width;
    dtype type;
} workspace;

typedef struct {
    uint32_t head, first_query, rows; /* no rows: the team sits this round out */
    range keys;
} task;

/* Lines of the L1 scratchpad. */
enum { A_LINE = 0, B_LINE = QUERY_TILE };

/* attending.py works out the same size, to see how many minions fit. */
INLINE workspace workspace_of(const arguments *args, uint32_t minion)
{
    uint32_t pitch = divide_up(bytes_of(args->type, args->size), LINE_BYTES) * LINE_BYTES;
    uint32_t width = divide_up(args->size, TILE) * TILE;
    uint32_t queries = KEY_BUFFERS * 2 * KEY_TILE * pitch, weights = queries + QUERY_TILE * pitch;
    uint32_t result = weights + QUERY_TILE * LINE_BYTES, bytes = result + sizeof(partial) + QUERY_TILE * width * sizeof(float);
    char *start = own_scratchpad(WORKSPACE + minion * bytes);
    return (workspace){start, start + queries, start + weights, (partial *)(start + result), pitch, width, args->type};
}

INLINE char *key_buffer(workspace space, uint32_t turn) { return space.keys + turn % KEY_BUFFERS * 2 * KEY_TILE * space.pitch; }
INLINE uint32_t result_bytes(workspace space) { return sizeof(partial) + QUERY_TILE * space.width * sizeof(float); }

/* How many keys a query sees. The last query sees them all. */
INLINE uint32_t keys_seen(const arguments *args, uint32_t query)
{
    uint32_t all = args->past + args->keys;
    return args->is_causal ? all - (args->queries - 1 - query % args->queries) : all;
}

/* Each hart has a semaphore: hart 0's counts full key buffers, and hart 1's free ones. */
static void post_to_sibling(void) { fcc_send(THIS_SHIRE, !get_thread_id(), FCC_1, 1ULL << own_minion()); }
static void wait_for_sibling(void) { wait_fcc(FCC_1); }

static void first_harts_barrier(void) { shire_barrier(0, FCC_0, MINIONS_PER_SHIRE, UINT32_MAX, 0); }

INLINE void pack(workspace space, char *to, row from)
{
    int64_t size = space.type == FLOAT32 ? 4 : 2, done = 0;
    if (from.type == space.type && from.step == 1)
        for (; done + LINE_BYTES <= from.length * size; done += LINE_BYTES) {
            u32x8 left = u32x8_load(from.data + done), right = u32x8_load(from.data + done + sizeof left);
            u32x8_store(to + done, left), u32x8_store(to + done + sizeof left, right);
        }
    if (done == space.pitch)
        return;
    row packed = {to, space.type, 1, space.pitch / size};
    for (int64_t column = done / size; column < packed.length; column += SIMD_LANES)
        store(packed, column, column < from.length ? trimmed(load(from, column), from, column) : f32x8_splat(0));
}

/* Hart 1 */

static __attribute__((noinline)) void pack_tile(const arguments *args, char *to, int which, uint32_t head, uint32_t first, uint32_t count)
{
    const array *cached = &args->cached[which], *fresh = &args->fresh[which];
    workspace space = workspace_of(args, 0);
    uint32_t past = args->past, size = args->size, first_cached = head * args->capacity, first_fresh = head * args->keys - past;
    for (uint32_t key = first; key < first + count; key++, to += space.pitch)
        pack(space, to, row_of(key < past ? cached : fresh, key + (key < past ? first_cached : first_fresh), size));
    /* A tensor load takes whole tiles. */
    for (char *end = to + (KEY_TILE - count) * space.pitch; to < end; to += LINE_BYTES)
        u32x8_store(to, u32x8_splat(0)), u32x8_store(to + sizeof(u32x8), u32x8_splat(0));
}

/* A model reads all its weights between two looks at its cache, which is then far away in DRAM. */
static void prefetch_cached(const arguments *args, uint32_t head, uint32_t first, uint32_t end)
{
    for (int which = KEYS; which <= VALUES; which++)
        for (uint32_t key = first; key < end; key++)
            prefetch_row(row_of(&args->cached[which], head * args->capacity + key, args->size));
}

static void supply_keys(const arguments *args, task job, workspace space, uint32_t *tiles_passed)
{
    for (uint32_t key = job.keys.begin; key < job.keys.end; key += KEY_TILE, ++*tiles_passed) {
        char *buffer = key_buffer(space, *tiles_passed);
        uint32_t count = min(job.keys.end - key, KEY_TILE), tile_bytes = KEY_TILE * space.pitch;
        prefetch_cached(args, job.head, key, min(key + count, args->past));
        if (*tiles_passed >= KEY_BUFFERS)
            wait_for_sibling();
        pack_tile(args, buffer, KEYS, job.head, key, count);
        pack_tile(args, buffer + tile_bytes, VALUES, job.head, key, count);
        evict_and_wait(to_L2, buffer, 2 * tile_bytes);
        post_to_sibling();
    }
}

/* No hart reads these rows of the cache in this launch. */
static void extend_cache(const arguments *args, environment *env)
{
    uint32_t rows = args->heads * args->keys, size = args->size;
    for (uint32_t item = minion_rank(env); item < 2 * rows; item += minion_count(env)) {
        uint32_t from = item / 2, to = from / args->keys * args->capacity + args->past + from % args->keys;
        copy_row(row_of(&args->cached[item % 2], to, size), row_of(&args->fresh[item % 2], from, size));
    }
}

/* Hart 0. The two functions that use the tensor unit's registers hold no floats of their own. */

INLINE uint32_t padded(uint32_t rows) { return rows + (rows == SAFE_ROWS - 1); }

INLINE void load_a(const char *from, uint32_t pitch, uint32_t rows)
{
    load_lines(A_LINE, rows, PLAIN, from, pitch);
    if (padded(rows) > rows)
        load_lines(A_LINE + rows, 1, PLAIN, from, pitch);
}

/* Transposed by words, the keys are the B of an FMA in either type. */
static __attribute__((noinline)) void score(float scores[][TILE], element type, const char *queries, const char *keys,
                                            uint32_t pitch, uint32_t rows)
{
    GIVE_UP_FLOAT_REGISTERS();
    for (uint32_t offset = 0; offset < pitch; offset += LINE_BYTES) {
        load_a(queries + offset, pitch, rows);
        load_lines(B_LINE, TILE, TRANSPOSE_WORDS, keys + offset, pitch);
        wait_for_loads();
        multiply_lines(type, A_LINE, padded(rows), B_LINE, TILE, !offset, false);
    }
    copy_tile(scores, rows);
}

static __attribute__((noinline)) void weigh(float sums[][TILE], element type, const char *columns, uint32_t pitch, uint32_t rows)
{
    GIVE_UP_FLOAT_REGISTERS();
    uint32_t lines = type == FP32 ? KEY_TILE : KEY_TILE / 2;
    load_lines(B_LINE, lines, type == FP32 ? PLAIN : INTERLEAVE_16, columns, pitch);
    wait_for_loads();
    multiply_lines(type, A_LINE, padded(rows), B_LINE, lines, true, false);
    copy_tile(sums, rows);
}

static float power_of_two(float exponent) { return f32x8_exp2(f32x8_splat(exponent))[0]; }

/* Raises a row's largest score, and returns the factor by which its old sums shrink. */
static float raise_largest(partial *result, uint32_t row, float score)
{
    float old = result->largest[row];
    result->largest[row] = __builtin_fmaxf(old, score);
    return power_of_two(old - result->largest[row]);
}

/* One step of the online softmax: turns a row's first `count` scores into weights. */
INLINE float soften(workspace space, uint32_t row, const float *scores, int32_t count, float scale)
{
    partial *result = space.result;
    f32x8 left = f32x8_load(scores) * scale, right = f32x8_load(scores + SIMD_LANES) * scale;
    if (count < KEY_TILE) {
        left = f32x8_select(mask8_first(count), left, f32x8_splat(-__builtin_inff()));
        right = f32x8_select(mask8_first(count - SIMD_LANES), right, f32x8_splat(-__builtin_inff()));
    }
    float shrink = raise_largest(result, row, f32x8_reduce_max(f32x8_max(left, right)));
    left = f32x8_exp2(left - result->largest[row]);
    right = f32x8_exp2(right - result->largest[row]);
    result->total[row] = result->total[row] * shrink + f32x8_sum(left + right);
    char *weights = space.weights + row * LINE_BYTES;
    if (space.type == FLOAT16)
        u32x8_store(weights, u32x8_pack_low_halves(f32x8_to_f16(left), f32x8_to_f16(right)));
    else
        f32x8_store(weights, left), f32x8_store(weights + sizeof left, right);
    return shrink;
}

static void blend(float *own, float own_factor, const float *other, float other_factor, uint32_t count)
{
    for (uint64_t i = 0; i < count; i += SIMD_LANES)
        f32x8_store(own + i, f32x8_load(own + i) * own_factor + f32x8_load(other + i) * other_factor);
}

static void attend_to_tile(const arguments *args, task job, workspace space, const char *keys, uint32_t first_key)
{
    const float log2_e = 1.44269504f;
    OWN_LINES float tile[QUERY_TILE][TILE];
    float shrink[QUERY_TILE];
    element type = space.type == FLOAT32 ? FP32 : FP16;
    wait_for_sibling();
    score(tile, type, space.queries, keys, space.pitch, job.rows);
    for (uint32_t row = 0; row < job.rows; row++)
        shrink[row] = soften(space, row, tile[row], keys_seen(args, job.first_query + row) - first_key, args->scale * log2_e);
    evict_and_wait(to_L2, space.weights, job.rows * LINE_BYTES);
    load_a(space.weights, LINE_BYTES, job.rows);

    for (uint32_t column = 0; column < space.width; column += TILE) {
        weigh(tile, type, keys + KEY_TILE * space.pitch + column * element_bytes(type), space.pitch, job.rows);
        float *weighted = space.result->weighted + column;
        for (uint32_t row = 0; row < job.rows; row++, weighted += space.width)
            blend(weighted, shrink[row], tile[row], 1, TILE);
    }
    post_to_sibling();
}

static void attend(const arguments *args, task job, workspace space, uint32_t *tiles_passed)
{
    partial *result = space.result;
    for (uint32_t row = 0; row < job.rows; row++) {
        result->largest[row] = -__FLT_MAX__; /* Infinity would give NaN if the row saw none of the keys. */
        result->total[row] = 0;
        for (uint32_t i = 0; i < space.width; i += SIMD_LANES)
            f32x8_store(&result->weighted[row * space.width + i], f32x8_splat(0));
        pack(space, space.queries + row * space.pitch, row_of(&args->q, job.first_query + row, args->size));
    }
    evict_and_wait(to_L2, space.queries, job.rows * space.pitch);
    for (uint32_t key = job.keys.begin; key < job.keys.end; key += KEY_TILE, ++*tiles_passed)
        attend_to_tile(args, job, space, key_buffer(space, *tiles_passed), key);
    evict_and_wait(to_L2, result, result_bytes(space));
}

static void merge(const arguments *args, task job, workspace space)
{
    partial *result = space.result;
    for (uint32_t member = 1; member < args->splits; member++) {
        const partial *peer = workspace_of(args, own_minion() + member).result;
        evict_and_wait(to_L2, peer, result_bytes(space));
        for (uint32_t row = 0, start = 0; row < job.rows; row++, start += space.width) {
            float own_factor = raise_largest(result, row, peer->largest[row]);
            float peer_factor = power_of_two(peer->largest[row] - result->largest[row]);
            result->total[row] = result->total[row] * own_factor + peer->total[row] * peer_factor;
            blend(result->weighted + start, own_factor, peer->weighted + start, peer_factor, space.width);
        }
    }
    for (uint32_t i = 0; i < job.rows; i++) {
        f32x8 factor = f32x8_reciprocal(f32x8_splat(result->total[i]));
        row out = row_of(&args->out, job.first_query + i, args->size);
        for (int64_t column = 0; column < out.length; column += SIMD_LANES)
            store(out, column, f32x8_load(&result->weighted[i * space.width + column]) * factor);
    }
}

/* The queries of all the heads in a group share their keys, so a tile may span those heads. */
static task task_of(const arguments *args, uint32_t query_tile, uint32_t member)
{
    uint32_t per_head = args->group * args->queries, tiles_per_head = divide_up(per_head, QUERY_TILE);
    uint32_t head = query_tile / tiles_per_head, query = query_tile % tiles_per_head * QUERY_TILE;
    if (head >= args->heads)
        return (task){0};
    uint32_t rows = min(per_head - query, QUERY_TILE), latest = min(query % args->queries + rows, args->queries) - 1;
    return (task){head, head * per_head + query, rows, share(keys_seen(args, latest), KEY_TILE, member, args->splits)};
}

int64_t entry_point(const arguments *args, environment *env)
{
    uint32_t team = own_minion() / args->splits, member = own_minion() % args->splits, shires = shire_count(env);
    uint32_t query_tiles = args->heads * divide_up(args->group * args->queries, QUERY_TILE), tiles_passed = 0;
    workspace space = workspace_of(args, own_minion());

    for (uint32_t first = shire_rank(env); first < query_tiles; first += shires * args->teams) {
        task job = team < args->teams ? task_of(args, first + team * shires, member) : (task){0};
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
    if (args->cached[KEYS].data)
        extend_cache(args, env);
    for (uint32_t unreturned = min(tiles_passed, KEY_BUFFERS); unreturned; unreturned--)
        wait_for_sibling();
    return 0;
}
