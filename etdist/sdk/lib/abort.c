/* The ways in which a hart ends early. */
#include <assert.h>
#include <etsoc/common/utils.h>
#include <etsoc/isa/syscall.h>
#include <stdlib.h>

#define ROUTINE __attribute__((weak))

/* Inlined, so that a failed launch points at the routine that the kernel called. */
ETDIST_INLINE _Noreturn void finish(int64_t value, uint64_t kind)
{
    syscall(SYSCALL_RETURN_FROM_KERNEL, (uint64_t)value, kind, 0);
    __builtin_trap();
}

ROUTINE void exit(int status) { finish(status, KERNEL_RETURN_SUCCESS); }
ROUTINE void et_abort(void) { finish(0, KERNEL_RETURN_SELF_ABORT); }
ROUTINE void abort(void) { et_abort(); }
ROUTINE void __cxa_pure_virtual(void) { et_abort(); }

void etdist_assertion_failed(const char *condition, const char *file, int line)
{
    /* A print holds 127 characters, which a whole path could use up. */
    const char *name = file;
    for (; *file; file++)
        if (*file == '/')
            name = file + 1;
    et_printf("%s:%d: assertion failed: %s\n", name, line, condition);
    et_abort();
}

ROUTINE void __assert_fail(const char *condition, const char *file, int line, const char *function)
{
    (void)function;
    etdist_assertion_failed(condition, file, line);
}
