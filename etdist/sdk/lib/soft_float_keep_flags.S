/* Division and square root that raise no flags. An object that can read the flags asks for
 * __etdist_keep_flags, and so these take the place of the weak routines of soft_float_fast.S. */

    .section .text.__etdist_keep_flags, "ax", @progbits
    .globl __etdist_keep_flags, __etdist_divide, __etdist_root
__etdist_keep_flags:
__etdist_divide:
    jump __etdist_divide_in_integers, t1
__etdist_root:
    jump __etdist_root_in_integers, t1
