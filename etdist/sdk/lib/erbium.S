/* The defaults for a kernel that is linked with erbium.ld. */
#include <etsoc/isa/syscall.h>

/* The firmware starts all 64 harts of a shire. Those that Erbium lacks return at once. */
    .section .text._boot, "ax", @progbits
    .weak _boot
    .type _boot, @function
_boot:
    csrr t0, hartid
    andi t0, t0, 63
    lui t1, %hi(NUM_HARTS)
    addi t1, t1, %lo(NUM_HARTS)
    bgeu t0, t1, 1f
    tail _start
1:  li a0, SYSCALL_RETURN_FROM_KERNEL
    li a1, 0
    li a2, KERNEL_RETURN_SUCCESS
    ecall
    .size _boot, . - _boot

    .section .rodata.__heap_regions, "a", @progbits
    .weak __heap_regions
    .balign 8
__heap_regions:
    .quad heap0_start, heap0_end, 0, 0
    .size __heap_regions, . - __heap_regions
