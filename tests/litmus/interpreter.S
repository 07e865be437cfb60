/* Runs a list of memory operations on each hart, so that a test program needs no compiler.
 * It has no stack and reads its list past the caches: only its results take room in them.
 * An operation finds its address in a0, its value in a1, and that value in every lane of f0 and f1. */
    .option norvc
    .option norelax
    .section .text.init, "ax"
    .globl _start
_start:
    ld s0, 0(a0)
    csrr t0, hartid
    slli t0, t0, 5
    add s0, s0, t0
    li x31, 64
    j next
keep:
    sw a1, 0(s1)
    addi s1, s1, 4
next:
    mov.m.x m0, zero, 255
    flwg.ps f3, (s0)
    addi s0, s0, 32
    fmvz.x.ps a0, f3, 0
    fmvz.x.ps t0, f3, 1
    slli t0, t0, 32
    or a0, a0, t0
    fmvs.x.ps a1, f3, 2
    fbcx.ps f0, a1
    fbcx.ps f1, a1
    mov.m.x m0, zero, 1
    fmvz.x.ps t0, f3, 3
    lla t1, op_end
    add t0, t0, t1
    jr t0

op_end:             li a0, 8; li a1, 0; li a2, 0; ecall
op_begin:           add s1, a0, a1; addi s2, s1, -64; mv s0, a0; j next
op_delay:           addi a1, a1, -1; bgtz a1, op_delay; j next

op_load:            lw a1, 0(a0); j keep
op_loadl:           fgwl.ps f0, f2(a0); fmvs.x.ps a1, f0, 0; j keep
op_loadg:           fgwg.ps f0, f2(a0); fmvs.x.ps a1, f0, 0; j keep
op_store:           sw a1, 0(a0); j next
op_storel:          fscwl.ps f0, f2(a0); j next
op_storeg:          fscwg.ps f0, f2(a0); j next

op_amoaddl:         amoaddl.w a1, a1, (a0); j keep
op_amoaddg:         amoaddg.w a1, a1, (a0); j keep
op_amoswapg:        amoswapg.w a1, a1, (a0); j keep
op_amoorg:          amoorg.w a1, a1, (a0); j keep
op_post_amoaddl:    amoaddl.w zero, a1, (a0); j next
op_post_amoaddg:    amoaddg.w zero, a1, (a0); j next
op_post_amoswapg:   amoswapg.w zero, a1, (a0); j next

op_until:           amoorg.w t0, zero, (a0); blt t0, a1, op_until; j next
op_until_loadg:     fgwg.ps f0, f2(a0); fmvs.x.ps t0, f0, 0; blt t0, a1, op_until_loadg; j next
op_signal:          sd a1, 0(a0); j next
op_wait_credit:     csrw fcc, a1; j next

op_fence:           fence; j next
op_wait_cacheops:   csrwi tensor_wait, 6; j next
op_wait_prefetch:   csrwi tensor_wait, 4; j next
op_wait_load:       csrwi tensor_wait, 0; csrwi tensor_wait, 2; j next
op_wait_store:      csrwi tensor_wait, 8; j next

op_evict:           andi a0, a0, -64; slli a1, a1, 58; or a0, a0, a1; csrw evict_va, a0; j next
op_flush:           andi a0, a0, -64; slli a1, a1, 58; or a0, a0, a1; csrw flush_va, a0; j next
op_prefetch:        andi a0, a0, -64; slli a1, a1, 58; or a0, a0, a1; csrw prefetch_va, a0; j next

op_store_line:      li t0, 3 << 55; or a0, a0, t0
op_store_piece:     csrw tensor_store, a0; j next
op_tensor_load:     andi a0, a0, -64; csrw tensor_load, a0; j next
/* To the first line of the shire's own L2SCP. */
op_tensor_load_l2:  andi a0, a0, -64; csrw tensor_load_l2, a0; j next
/* The word that a tensor load of this address leaves in the L1 scratchpad. */
op_loaded:
    li t0, 1 << 48; or t0, t0, s2; csrw tensor_store, t0; csrwi tensor_wait, 8
    andi a0, a0, 63; add a0, a0, s2; j op_loadg

op_drain:
    li t0, 0x13FF1E100; li t1, 0xA01; sd t1, 0(t0); li t2, 4
1:  ld t1, 0(t0); srli t1, t1, 24; bne t1, t2, 1b; j next

/* These only take room: in the L1 and L2, or in the shire's view of remote memory. */
op_read_lines:      lw t0, 0(a0); addi a0, a0, 64; addi a1, a1, -1; bgtz a1, op_read_lines; j next
op_read_pages:
    fgwg.ps f0, f2(a0); li t0, 4096; add a0, a0, t0; addi a1, a1, -1; bgtz a1, op_read_pages; j next
