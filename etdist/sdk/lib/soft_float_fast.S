/* Division and square root from the chip's approximations, correctly rounded in every mode.
 *
 * They are called with `call t0`, take fa4 and fa5, give fa3, and change only fa1, fa2 and t1 besides.
 * Newton's method refines the approximation. A fused multiply-add then gives a result's exact remainder,
 * which corrects it (Markstein's method). The last correction alone rounds in the kernel's mode.
 * Operands for which a step could overflow or flush to zero go to the integer routines. */

#define NORMAL 0x42
#define ZERO 0x18

/* Weak, because soft_float_keep_flags.S replaces them where a kernel can read the flags. */
.macro routine name, binding=.weak
    .section .text.\name, "ax", @progbits
    \binding \name
    .type \name, @function
\name:
.endm

.macro constant register, upper_bits
    lui t1, \upper_bits
    fmv.w.x \register, t1
.endm

/* The kernel may have turned lane 0 off. */
.macro use_lane_0
    mova.x.m t1
    mov.m.x m0, zero, 1
.endm

.macro unless_class register, classes, label
    fclass.s t1, \register
    andi t1, t1, \classes
    beqz t1, \label
.endm

/* Below 2^-63, a remainder may be too small for a float. */
.macro if_tiny register, label
    fmv.x.w t1, \register
    slli t1, t1, 33
    srli t1, t1, 62
    beqz t1, \label
.endm

routine __etdist_divide
    use_lane_0
    frcp.ps fa2, fa5
    mova.m.x t1
    constant fa1, 0x3F800
    fnmsub.s fa1, fa5, fa2, fa1, rne
    /* Rounding up breaks the tie that a divisor of all ones would meet. */
    fmadd.s fa1, fa1, fa1, fa1, rup
    fmadd.s fa2, fa2, fa1, fa2, rne

    fmul.s fa3, fa4, fa2, rne
    fnmsub.s fa1, fa5, fa3, fa4, rne
    fmadd.s fa3, fa1, fa2, fa3, rne
    fnmsub.s fa1, fa5, fa3, fa4, rne
    fmadd.s fa3, fa1, fa2, fa3

    /* This product is normal only if the quotient is, and the dividend is not tiny. */
    fmul.s fa1, fa4, fa4, rne
    fmul.s fa1, fa1, fa3, rne
    unless_class fa1, NORMAL, 1f
    jr t0
1:  unless_class fa3, NORMAL, 2f
    if_tiny fa4, 3f
    jr t0
2:  unless_class fa4, ZERO, 3f
    fmul.s fa3, fa4, fa2, rne
    unless_class fa3, ZERO, 3f
    jr t0
3:  jump __etdist_divide_in_integers, t1
    .size __etdist_divide, . - __etdist_divide

routine __etdist_root
    /* The first guess at 1 / root is low by about 2^-17, which keeps the last step off ties. */
    constant fa1, 0x3F000
    constant fa3, 0xB7000
    use_lane_0
    flog.ps fa2, fa4
    fnmsub.s fa2, fa2, fa1, fa3, rne
    fexp.ps fa2, fa2
    mova.m.x t1
    fmul.s fa3, fa4, fa2, rne
    fmul.s fa2, fa2, fa1, rne
    fnmsub.s fa1, fa3, fa2, fa1, rne
    fmadd.s fa2, fa2, fa1, fa2, rne

    fnmsub.s fa1, fa3, fa3, fa4, rne
    fmadd.s fa3, fa1, fa2, fa3, rne
    fnmsub.s fa1, fa3, fa3, fa4, rne
    fmadd.s fa3, fa1, fa2, fa3

    unless_class fa3, NORMAL, 1f
    if_tiny fa4, 2f
    jr t0
1:  unless_class fa4, ZERO, 2f
    fmv.s fa3, fa4
    jr t0
2:  jump __etdist_root_in_integers, t1
    .size __etdist_root, . - __etdist_root

/* The frame is the one that soft_float_call.S describes. */
.macro in_integers name, worker
routine \name, .globl
    addi sp, sp, -48
    sd ra, 32(sp)
    lla t1, \worker
    sd t1, 0(sp)
    fmv.x.w t1, fa4
    sd t1, 8(sp)
    frrm t1
    sd t1, 16(sp)
    fmv.x.w t1, fa5
    sd t1, 24(sp)
    call __etdist_soft_float
    ld ra, 32(sp)
    flw fa3, 8(sp)
    addi sp, sp, 48
    jr t0
    .size \name, . - \name
.endm

in_integers __etdist_divide_in_integers, __etdist_exact_quotient
in_integers __etdist_root_in_integers, __etdist_exact_root
