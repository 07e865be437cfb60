/* Printing, assertions, timestamps and memory helpers. */
#pragma once

#include <etdist/base.h>
#include <etsoc/drivers/pmu/pmu.h>
#include <etsoc/isa/syscall.h>
#include <trace/trace_umode.h>

#define et_printf(...) Trace_Format_String(TRACE_EVENT_STRING_CRITICAL, etdist_own_trace(), __VA_ARGS__)

/* Ends the calling hart and fails the launch. Inline, so that the report names the kernel's line. */
ETDIST_INLINE __attribute__((noreturn)) void et_abort(void)
{
    syscall(SYSCALL_RETURN_FROM_KERNEL, 0, KERNEL_RETURN_SELF_ABORT, 0);
    __builtin_trap();
}

ETDIST_EXTERN void etdist_print_assertion(const char *condition, const char *file, int line);

/* Stays on under NDEBUG. A statement, because kernels may leave out the semicolon.
 * As in the vendor's SDK, a condition that holds is evaluated twice. */
#define et_assert(condition) \
    if (condition) { (void)(condition); } else { etdist_print_assertion(#condition, __FILE__, __LINE__); et_abort(); }

#define et_get_timestamp() PMC_Get_Current_Cycles()
#define et_get_delta_timestamp(start) PMC_GET_LATENCY(start)

ETDIST_EXTERN void *et_memset(void *target, int byte, size_t size);
ETDIST_EXTERN void *et_memcpy(void *target, const void *source, size_t size);
ETDIST_EXTERN int et_memcmp(const void *left, const void *right, size_t size);
ETDIST_EXTERN size_t et_strlen(const char *text);
