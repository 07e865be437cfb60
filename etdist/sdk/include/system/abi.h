/* The second argument of entry_point. */
#pragma once

#include <assert.h>
#include <stdint.h>

#define ABI_VERSION_MAJOR 0
#define ABI_VERSION_MINOR 1
#define ABI_VERSION_PATCH 0

typedef struct {
    uint16_t major, minor, patch, reserved;
} abi_version_t;

typedef struct __attribute__((aligned(64))) {
    abi_version_t version;
    uint64_t shire_mask; /* the shires of this launch */
    uint32_t frequency;  /* MHz at boot */
} kernel_environment_t;
