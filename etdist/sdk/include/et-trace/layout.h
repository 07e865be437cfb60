/* The trace buffer as the host decodes it. Each hart owns one part of it. */
#pragma once

#include <stdint.h>

#define TRACE_MAGIC_HEADER 0x76543210
#define TRACE_VERSION_MAJOR 0
#define TRACE_VERSION_MINOR 6
#define TRACE_VERSION_PATCH 0
#define TRACE_DEV_CONTEXT_GPRS 31

/* The first part starts with the standard header, and the others with just their size. */
enum trace_header_type { TRACE_STD_HEADER, TRACE_SIZE_HEADER };

struct trace_version_t {
    uint16_t major, minor, patch;
};

struct __attribute__((aligned(64))) trace_buffer_std_header_t {
    uint32_t magic_header;
    struct trace_version_t version;
    uint16_t type;
    uint32_t data_size, sub_buffer_size;
    uint16_t sub_buffer_count;
};

struct trace_buffer_size_header_t {
    uint32_t data_size;
};

enum trace_type {
    TRACE_TYPE_STRING = 0,
    TRACE_TYPE_PMC_COUNTERS_COMPUTE = 2,
    TRACE_TYPE_PMC_COUNTERS_SC = 4,
    TRACE_TYPE_PMC_COUNTERS_MS = 5,
    TRACE_TYPE_VALUE_U64 = 6,
    TRACE_TYPE_VALUE_U32 = 7,
    TRACE_TYPE_VALUE_U16 = 8,
    TRACE_TYPE_VALUE_U8 = 9,
    TRACE_TYPE_VALUE_FLOAT = 10,
    TRACE_TYPE_MEMORY = 11,
    TRACE_TYPE_EXCEPTION = 12,
    TRACE_TYPE_USER_PROFILE_EVENT = 16
};

/* The payload follows. Entries after a size header are only 4-byte aligned. */
struct __attribute__((packed)) trace_entry_header_t {
    uint64_t cycle;
    uint32_t payload_size;
    uint16_t hart_id, type;
};

struct dev_context_registers_t {
    uint64_t epc, tval, status, cause;
    uint64_t gpr[TRACE_DEV_CONTEXT_GPRS]; /* x1 to x31 */
};
