/* Trace entries, and the stdio output that turns into them. */
#include <etsoc/common/utils.h>
#include <etsoc/isa/cacheops.h>
#include <stdio.h>
#include <string.h>

enum { LONGEST_STRING = 128 };

typedef struct trace_control_block_t control_block;

static uint32_t header_size(const control_block *cb)
{
    return cb->header == TRACE_STD_HEADER ? sizeof(struct trace_buffer_std_header_t)
                                          : sizeof(struct trace_buffer_size_header_t);
}

/* Returns the new entry, whose payload the caller fills in, or null. */
static struct trace_entry_header_t *start_entry(control_block *cb, uint16_t type, uint64_t payload_size)
{
    uint64_t size = sizeof(struct trace_entry_header_t) + payload_size;
    if (cb->enable != TRACE_ENABLE || header_size(cb) + size > cb->size_per_hart)
        return NULL;
    uint32_t offset = cb->offset_per_hart + size > cb->size_per_hart ? header_size(cb) : cb->offset_per_hart;
    cb->offset_per_hart = (uint32_t)(offset + size);

    struct trace_entry_header_t *entry = (void *)(cb->base_per_hart + offset);
    *entry = (struct trace_entry_header_t){.cycle = et_get_timestamp(),
                                           .payload_size = (uint32_t)payload_size,
                                           .hart_id = (uint16_t)get_hart_id(),
                                           .type = type};
    return entry;
}

static void *append(control_block *cb, uint16_t type, const void *payload, uint32_t size)
{
    struct trace_entry_header_t *entry = start_entry(cb, type, size);
    if (entry)
        memcpy(entry + 1, payload, size);
    return entry;
}

int32_t Trace_Format_String_V(trace_string_event_e level, control_block *cb, const char *format,
                              va_list arguments)
{
    if (cb->enable != TRACE_ENABLE || !(cb->event_mask & TRACE_EVENT_STRING) ||
        level > (cb->filter_mask & TRACE_FILTER_STRING_MASK))
        return 0;
    char text[LONGEST_STRING] = "";
    int length = vsnprintf(text, sizeof text, format, arguments);
    if (length <= 0)
        return 0;
    int32_t size = length < LONGEST_STRING ? ALIGN(length + 1, 8) : LONGEST_STRING;
    return append(cb, TRACE_TYPE_STRING, text, (uint32_t)size) ? size : 0;
}

int32_t Trace_Format_String(trace_string_event_e level, control_block *cb, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    int32_t size = Trace_Format_String_V(level, cb, format, arguments);
    va_end(arguments);
    return size;
}

int32_t Trace_String(trace_string_event_e level, control_block *cb, const char *text)
{
    return Trace_Format_String(level, cb, "%s", text);
}

void Trace_PMC_Counters_Compute(control_block *cb)
{
    uint64_t counters[HPM_COUNTER_8 + 1];
    for (hpm_counter_e counter = HPM_COUNTER_3; counter <= HPM_COUNTER_8; counter++)
        counters[counter] = pmu_core_counter_read_unpriv(counter);
    append(cb, TRACE_TYPE_PMC_COUNTERS_COMPUTE, counters, sizeof counters);
}

void Trace_PMC_Counters_SC(control_block *cb)
{
    uint64_t shire = get_shire_id(), bank = get_neighborhood_id();
    int64_t counters[] = {syscall(SYSCALL_PMC_SC_SAMPLE, shire, bank, PMU_SC_PMC0),
                          syscall(SYSCALL_PMC_SC_SAMPLE, shire, bank, PMU_SC_PMC1)};
    append(cb, TRACE_TYPE_PMC_COUNTERS_SC, counters, sizeof counters);
}

void Trace_PMC_Counters_MS(control_block *cb, uint8_t memory_shire)
{
    int64_t payload[] = {syscall(SYSCALL_PMC_MS_SAMPLE, memory_shire, PMU_MS_PMC0, 0),
                         syscall(SYSCALL_PMC_MS_SAMPLE, memory_shire, PMU_MS_PMC1, 0), memory_shire};
    append(cb, TRACE_TYPE_PMC_COUNTERS_MS, payload, sizeof payload);
}

/* The value follows its tag with no gap. */
#define DEFINE_VALUE_EVENT(name, type, event)                          \
    void name(control_block *cb, uint32_t tag, type value)             \
    {                                                                  \
        uint32_t payload[sizeof value > 4 ? 4 : 2] = {tag};            \
        memcpy(payload + 1, &value, sizeof value);                     \
        append(cb, event, payload, sizeof payload);                    \
    }

DEFINE_VALUE_EVENT(Trace_Value_u64, uint64_t, TRACE_TYPE_VALUE_U64)
DEFINE_VALUE_EVENT(Trace_Value_u32, uint32_t, TRACE_TYPE_VALUE_U32)
DEFINE_VALUE_EVENT(Trace_Value_u16, uint16_t, TRACE_TYPE_VALUE_U16)
DEFINE_VALUE_EVENT(Trace_Value_u8, uint8_t, TRACE_TYPE_VALUE_U8)
DEFINE_VALUE_EVENT(Trace_Value_float, float, TRACE_TYPE_VALUE_FLOAT)

void Trace_User_Profile_Event(control_block *cb, uint16_t region, bool start, const char *function,
                              uint32_t line, const char *name)
{
    uint64_t retired = pmu_core_counter_read_unpriv(get_thread_id() ? HPM_COUNTER_5 : HPM_COUNTER_4);
    uint64_t place = ETDIST_FIELD(line, 32, 32) | ETDIST_FIELD(region, 16, 16) | start;
    uint64_t payload[] = {(uint64_t)function, retired, place, (uint64_t)name};
    append(cb, TRACE_TYPE_USER_PROFILE_EVENT, payload, sizeof payload);
}

void *Trace_Memory(control_block *cb, const uint8_t *source, uint32_t size)
{
    uint64_t range[] = {(uint64_t)source, size};
    struct trace_entry_header_t *entry = start_entry(cb, TRACE_TYPE_MEMORY, sizeof range + size);
    if (entry) {
        memcpy(entry + 1, range, sizeof range);
        memcpy((char *)(entry + 1) + sizeof range, source, size);
    }
    return entry;
}

void *Trace_Execution_Stack(control_block *cb, const struct dev_context_registers_t *registers)
{
    return append(cb, TRACE_TYPE_EXCEPTION, registers, sizeof *registers);
}

void et_trace_flush_buffer(void)
{
    const control_block *cb = etdist_own_trace();
    if (cb->enable != TRACE_ENABLE)
        return;
    if (cb->header == TRACE_STD_HEADER)
        ((struct trace_buffer_std_header_t *)cb->base_per_hart)->data_size = cb->offset_per_hart;
    else
        ((struct trace_buffer_size_header_t *)cb->base_per_hart)->data_size = cb->offset_per_hart;
    FENCE
    evict(to_L3, (void *)cb->base_per_hart, cb->offset_per_hart - 1);
    WAIT_CACHEOPS
}

__attribute__((weak)) int vprintf(const char *format, va_list arguments)
{
    return Trace_Format_String_V(TRACE_EVENT_STRING_CRITICAL, etdist_own_trace(), format, arguments);
}

__attribute__((weak)) int printf(const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    int size = vprintf(format, arguments);
    va_end(arguments);
    return size;
}

__attribute__((weak)) int puts(const char *text) { return et_printf("%s\n", text); }
__attribute__((weak)) int putchar(int character) { return et_printf("%c", character), character; }
