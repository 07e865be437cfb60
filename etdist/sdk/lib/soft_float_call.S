/* Calls a routine of soft_float.c and keeps every register, so that the call can stand in for one
 * instruction after registers are allocated. The caller saves ra and lays out four doublewords:
 *
 *   0(sp) the routine   8(sp) first operand, then result   16(sp) rounding mode   24(sp) second operand */

#define SCRATCH a0, a1, a2, a3, a4, a5, a6, a7, t0, t1, t2, t3, t4, t5, t6, ra
#define FRAME (16 * 8)

.macro each_scratch_register access
    .set .Loffset, 0
    .irp register, SCRATCH
        \access \register, .Loffset(sp)
        .set .Loffset, .Loffset + 8
    .endr
.endm

    .section .text.__etdist_soft_float, "ax", @progbits
    .globl __etdist_soft_float
    .type __etdist_soft_float, @function
__etdist_soft_float:
    addi sp, sp, -FRAME
    each_scratch_register sd
    ld t0, FRAME(sp)
    ld a0, FRAME + 8(sp)
    ld a1, FRAME + 16(sp)
    ld a2, FRAME + 24(sp)
    jalr t0
    sd a0, FRAME + 8(sp)
    each_scratch_register ld
    addi sp, sp, FRAME
    ret
    .size __etdist_soft_float, . - __etdist_soft_float
