/* The ways in which a hart ends early. */
#include <assert.h>
#include <etsoc/common/utils.h>
#include <etsoc/isa/syscall.h>
#include <stdlib.h>

#define ROUTINE __attribute__((weak))

ROUTINE void exit(int status)
{
    syscall(SYSCALL_RETURN_FROM_KERNEL, (uint64_t)status, KERNEL_RETURN_SUCCESS, 0);
    __builtin_trap();
}

ROUTINE void abort(void) { et_abort(); }
ROUTINE void __cxa_pure_virtual(void) { et_abort(); }

void etdist_print_assertion(const char *condition, const char *file, int line)
{
    /* A print holds 127 characters, which a whole path could use up. */
    const char *name = file;
    for (; *file; file++)
        if (*file == '/')
            name = file + 1;
    et_printf("%s:%d: assertion failed: %s\n", name, line, condition);
}

ROUTINE void __assert_fail(const char *condition, const char *file, int line, const char *function)
{
    (void)function;
    etdist_print_assertion(condition, file, line);
    et_abort();
}
