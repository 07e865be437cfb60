/* Trace events of the calling hart. */
#pragma once

#include <etsoc/isa/hart.h>
#include <trace/trace_umode_cb.h>

ETDIST_INLINE struct trace_control_block_t *etdist_own_trace(void)
{
    return &CM_UMODE_TRACE_CB[GET_CB_INDEX(get_hart_id())].cb;
}

/* Blocks and not expressions, because kernels may leave out the semicolon. */
#define ETDIST_ON_HART(hart, call) { if ((hart) == get_hart_id()) call; }
#define et_trace_pmc_compute(hart) ETDIST_ON_HART(hart, Trace_PMC_Counters_Compute(etdist_own_trace()))
#define et_trace_pmc_sc(hart) ETDIST_ON_HART(hart, Trace_PMC_Counters_SC(etdist_own_trace()))
#define et_trace_pmc_ms(hart, memory_shire) \
    ETDIST_ON_HART(hart, Trace_PMC_Counters_MS(etdist_own_trace(), memory_shire))
#define et_trace_memory(source, size) { Trace_Memory(etdist_own_trace(), source, size); }
#define et_trace_user_profile_event(region, start, function, line, name) \
    { Trace_User_Profile_Event(etdist_own_trace(), region, start, function, line, name); }

/* Records the place and the integer registers. */
#define et_trace_register()                                                                     \
    {                                                                                           \
        struct dev_context_registers_t etdist_context_ = {0, 0, 0, 0, {0}};                     \
        __asm__ volatile(".irp n, 1,2,3,4,5,6,7,8,9,10,11,12,13,14,15,16,"                      \
                         "17,18,19,20,21,22,23,24,25,26,27,28,29,30,31\n"                       \
                         "sd x\\n, 8 * (\\n - 1)(%0)\n"                                         \
                         ".endr" : : "r"(etdist_context_.gpr) : "memory");                      \
        Trace_Format_String(TRACE_EVENT_STRING_CRITICAL, etdist_own_trace(),                    \
                            "%s:%d: registers in %s\n", __FILE_NAME__, __LINE__, __func__);     \
        Trace_Execution_Stack(etdist_own_trace(), &etdist_context_);                            \
    }

/* Makes the entries so far visible to the host. The firmware does this when the kernel ends. */
ETDIST_EXTERN void et_trace_flush_buffer(void);
