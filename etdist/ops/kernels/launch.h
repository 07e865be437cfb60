/* A hart's place in the launch. Ranks count from 0 without gaps, whatever the shire mask. */
#pragma once

#include <etsoc/isa/hart.h>
#include <system/abi.h>

enum { LINE_BYTES = 64, MINIONS_PER_SHIRE = 32, HARTS_PER_SHIRE = 64 };

/* Caches write back whole lines, so two harts must never write to the same one. */
#define OWN_LINES __attribute__((aligned(LINE_BYTES)))
#define WORDS_PER_LINE (LINE_BYTES / 4)

typedef const kernel_environment_t environment;

static inline uint64_t min(uint64_t a, uint64_t b) { return a < b ? a : b; }
static inline uint64_t divide_up(uint64_t a, uint64_t b) { return (a + b - 1) / b; }

static inline uint64_t shire_count(environment *env) { return __builtin_popcountll(env->shire_mask); }
static inline uint64_t minion_count(environment *env) { return shire_count(env) * MINIONS_PER_SHIRE; }
static inline uint64_t hart_count(environment *env) { return shire_count(env) * HARTS_PER_SHIRE; }

static inline uint64_t shire_rank(environment *env)
{
    return __builtin_popcountll(env->shire_mask & ((1ULL << get_shire_id()) - 1));
}

static inline uint64_t hart_rank(environment *env)
{
    return shire_rank(env) * HARTS_PER_SHIRE + get_hart_id() % HARTS_PER_SHIRE;
}

static inline uint64_t minion_rank(environment *env) { return hart_rank(env) / 2; }

typedef struct {
    uint64_t begin, end;
} range;

/* Part `rank` of `parts` of the items 0 to count - 1, cut at multiples of `unit`. */
static inline range share(uint64_t count, uint64_t unit, uint64_t rank, uint64_t parts)
{
    uint64_t each = divide_up(count, parts * unit) * unit;
    return (range){min(rank * each, count), min((rank + 1) * each, count)};
}
