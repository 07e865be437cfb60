/* Appends entries to a hart's part of the trace buffer. A full part starts over. */
#pragma once

#include <et-trace/layout.h>
#include <etdist/base.h>
#include <stdarg.h>

#define TRACE_EVENT_STRING 1U
#define TRACE_EVENT_PMC 2U
#define TRACE_EVENT_MARKER 4U
#define TRACE_FILTER_STRING_MASK 0xFFU

enum trace_enable { TRACE_ENABLE, TRACE_DISABLE };

typedef uint8_t trace_string_event_e;
enum trace_string_event {
    TRACE_EVENT_STRING_CRITICAL,
    TRACE_EVENT_STRING_ERROR,
    TRACE_EVENT_STRING_WARNING,
    TRACE_EVENT_STRING_INFO,
    TRACE_EVENT_STRING_DEBUG
};

/* The firmware fills this in at each launch, and leaves the three hooks null. */
struct __attribute__((aligned(64))) trace_control_block_t {
    void *buffer_lock_acquire, *buffer_lock_release, *threshold_notify;
    uint64_t base_per_hart;
    uint32_t size_per_hart, offset_per_hart, threshold;
    uint32_t event_mask, filter_mask, threshold_data;
    uint8_t threshold_notified, enable, header;
};

/* Strings are cut to 127 characters. These return the size of the payload. */
ETDIST_EXTERN int32_t Trace_String(trace_string_event_e level, struct trace_control_block_t *cb,
                                   const char *text);
ETDIST_EXTERN int32_t Trace_Format_String(trace_string_event_e level, struct trace_control_block_t *cb,
                                          const char *format, ...) __attribute__((format(printf, 3, 4)));
ETDIST_EXTERN int32_t Trace_Format_String_V(trace_string_event_e level, struct trace_control_block_t *cb,
                                            const char *format, va_list arguments);

ETDIST_EXTERN void Trace_PMC_Counters_Compute(struct trace_control_block_t *cb);
ETDIST_EXTERN void Trace_PMC_Counters_SC(struct trace_control_block_t *cb);
ETDIST_EXTERN void Trace_PMC_Counters_MS(struct trace_control_block_t *cb, uint8_t memory_shire);
ETDIST_EXTERN void Trace_Value_u64(struct trace_control_block_t *cb, uint32_t tag, uint64_t value);
ETDIST_EXTERN void Trace_Value_u32(struct trace_control_block_t *cb, uint32_t tag, uint32_t value);
ETDIST_EXTERN void Trace_Value_u16(struct trace_control_block_t *cb, uint32_t tag, uint16_t value);
ETDIST_EXTERN void Trace_Value_u8(struct trace_control_block_t *cb, uint32_t tag, uint8_t value);
ETDIST_EXTERN void Trace_Value_float(struct trace_control_block_t *cb, uint32_t tag, float value);
ETDIST_EXTERN void Trace_User_Profile_Event(struct trace_control_block_t *cb, uint16_t region, bool start,
                                            const char *function, uint32_t line, const char *name);

/* These return the entry, or null if tracing is off or the entry cannot fit. */
ETDIST_EXTERN void *Trace_Memory(struct trace_control_block_t *cb, const uint8_t *source, uint32_t size);
ETDIST_EXTERN void *Trace_Execution_Stack(struct trace_control_block_t *cb,
                                          const struct dev_context_registers_t *registers);
