/* The firmware supplies sp, the arguments in a0 and the environment in a1. */
#include <etsoc/isa/syscall.h>

    .section .text.init, "ax", @progbits
    .globl _start
    .type _start, @function
_start:
#if defined(ETDIST_THREAD_LOCALS) || defined(ETDIST_CONSTRUCTORS)
    mv s0, a0
    mv s1, a1
#ifdef ETDIST_THREAD_LOCALS
    /* Each hart keeps its copy at the top of its own stack. */
    lla a1, __tdata_start
    lla a2, __tdata_end
    lla s2, __tbss_end
    sub s2, s2, a1
    sub sp, sp, s2
    andi sp, sp, -64
    mv tp, sp
    mv a0, tp
    li a1, 0
    mv s3, a2
    mv a2, s2
    call memset
    lla a1, __tdata_start
    sub a2, s3, a1
    call memcpy
#endif
#ifdef ETDIST_CONSTRUCTORS
    mv a0, s1
    call __etdist_run_constructors
#endif
    mv a0, s0
    mv a1, s1
#endif
    call entry_point
    mv a1, a0
    li a0, SYSCALL_RETURN_FROM_KERNEL
    li a2, KERNEL_RETURN_SUCCESS
    ecall
    .size _start, . - _start
