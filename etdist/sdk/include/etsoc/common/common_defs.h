/* Sizes and bit arithmetic. */
#pragma once

#include <etdist/base.h>

#define HARTS_PER_SHIRE 64
#define HARTS_PER_MINION 2U

#define STATUS_SUCCESS 0
#define GENERAL_ERROR (-1)

#define MASK_SET_BIT(mask, bit) ((mask) | 1ULL << (bit))
#define MASK_RESET_BIT(mask, bit) ((mask) & ~(1ULL << (bit)))

/* Only ALIGN_TO takes a unit that is not a power of two. */
#define ALIGN_TO(value, unit) (((value) + (unit) - 1) / (unit) * (unit))
#define ROUND_DOWN(value, unit) ((value) & ~((unit) - 1))
#define ROUND_UP(value, unit) ROUND_DOWN((value) + (unit) - 1, unit)
#define IS_ALIGNED(address, unit) ((uintptr_t)(address) % (unit) == 0)
