/* Where the firmware keeps each hart's trace control block. */
#pragma once

#include <et-trace/encoder.h>

typedef struct umode_trace_control_block {
    struct trace_control_block_t cb;
} umode_trace_control_block_t;

#define CM_UMODE_TRACE_CB_BASEADDR 0x8004F23000ULL
#define CM_UMODE_TRACE_CB ((umode_trace_control_block_t *)CM_UMODE_TRACE_CB_BASEADDR)

/* The first 32 harts of the master shire run firmware, and have no block. */
#define GET_CB_INDEX(hart) ((hart) - ((hart) >= 2048U ? 32U : 0U))
