/* Variant 0 of each kernel has a bug. The others each apply one cure that its report names. */
#include "chip.h"
#include <etdist/float_registers.h>

#define cure bug
#define fma(rows, has_tenb) CSR(0x801, 3ul << 55 | (rows - 1ul) << 51 | 15ul << 47 | (has_tenb) << 20 | 1)
#define load_tenb(at) CSR_X31(0x83F, 1ul << 52 | (uint64_t)(at) | 15, 64)

static void flush(unsigned level, word *at)
{
    fence();
    start_flush(level, at, 1);
    wait(CACHE_OPS);
}

static void load_tile(const arguments *args)
{
    tensor_load(0, DATA(0), 64, 16);
    wait(LOAD);
}

KERNEL(dirty_line)
{
    if (hart == 0) {
        *DATA(0) = 7;
        if (cure == 1)
            flush(L3, DATA(0));
        if (cure == 2)
            evict(L3, DATA(0));
    }
    chip_barrier();
    if (hart == FAR)
        expect(*DATA(0), 7);
}

KERNEL(stale_flag)
{
    if (hart == 0) {
        take_credit(1);
        *FLAG(0) = 1;
        if (cure)
            flush(L3, FLAG(0));
        give_credit(FAR, 1);
        take_credit(1);
    } else if (hart == FAR) {
        expect(*FLAG(0), 0);
        give_credit(0, 1);
        take_credit(1);
        while (!*FLAG(0))
            if (cure)
                evict(L3, FLAG(0));
        give_credit(0, 1);
    }
}

KERNEL(shared_line)
{
    word *own = cure == 1 ? DATA(hart / 64) : DATA(0) + hart / 64;
    if (cure == 3 && hart / 64)
        chip_barrier();
    if (hart % 64 == 0 && cure == 2) {
        store(own, 7);
    } else if (hart % 64 == 0) {
        *own = 7;
        evict(L3, own);
    }
    fence();
    if (cure == 3 && hart / 64 == 0)
        chip_barrier();
    chip_barrier();
    expect(load(own), 7);
}

KERNEL(unordered)
{
    if (hart == 0) {
        *DATA(0) = 7;
        if (cure)
            evict(L3, DATA(0));
        if (cure == 2)
            give_credit(FAR, 1);
        if (cure == 3)
            store(FLAG(0), 1);
    }
    if (cure == 1)
        chip_barrier();
    if (hart == FAR) {
        if (cure == 2)
            take_credit(1);
        while (cure == 3 && !load(FLAG(0)))
            ;
        expect(*DATA(0), 7);
    }
}

KERNEL(unordered_counter)
{
    for (unsigned turn = 0; turn < SHIRES; turn++) {
        if (hart == 64 * turn && cure == 2)
            atomic(ADD_G, DATA(0), 1);
        else if (hart == 64 * turn)
            store(DATA(0), load(DATA(0)) + 1);
        fence();
        if (cure == 1)
            chip_barrier();
    }
    chip_barrier();
    expect(load(DATA(0)), SHIRES);
}

KERNEL(partial_line)
{
    if (hart == 0) {
        set_f0(7);
        store_f0(DATA(0), 16);
        wait(STORE);
        if (cure == 1) {
            *esr(OWN, 0x300100) = 0xA01;
            while ((*esr(OWN, 0x300100) >> 24 & 0xFF) != 4)
                ;
        }
        if (cure == 2)
            evict(L3, DATA(0));
    }
    chip_barrier();
    if (hart == FAR)
        expect(*DATA(0), 7);
}

KERNEL(source_reused)
{
    if (hart == 0) {
        tensor_load(0, DATA(0), 64, 1);
        if (cure)
            wait(LOAD);
        give_credit(FAR, 1);
        expect(0, 0);
    } else if (hart == FAR) {
        take_credit(1);
        store(DATA(0), 7);
    }
}

KERNEL(tenb_source_reused)
{
    if (hart == 0) {
        GIVE_UP_FLOAT_REGISTERS();
        load_tile(args);
        load_tenb(DATA(0));
        fma(5, 1);
        wait(cure ? FMA : LOAD);
        give_credit(FAR, 1);
        wait(FMA);
        expect(0, 0);
    } else if (hart == FAR) {
        take_credit(1);
        store(DATA(0), 7);
    }
}

KERNEL(unfenced_swap)
{
    if (hart == 0) {
        store(DATA(0), 7);
        if (cure)
            fence();
        give_credit(FAR, 1);
    } else if (hart == FAR) {
        take_credit(1);
        expect(*DATA(0), 7);
    }
}

KERNEL(large_array)
{
    unsigned count = hart == 3 ? 1500 : 1, sum = 0;
    word local[cure ? 1 : count];
    word *array = hart != 3 || !cure ? local : cure == 1 ? DATA(0) : L2SCP(0)->words;
    for (unsigned n = 0; n < count; n++)
        array[n] = 1;
    for (unsigned n = 0; n < count; n++)
        sum += array[n];
    expect(sum, count);
}

KERNEL(never_written)
{
    word *count = cure == 2 ? DATA(0) : args->blank;
    if (hart)
        return;
    if (cure == 1)
        *count = 0;
    expect(*count + 7, 7);
}

KERNEL(masked_store)
{
    if (hart)
        return;
    static const uint32_t offsets[8] __attribute__((aligned(32))) = {0, 4, 8, 12, 16, 20, 24, 28};
    __asm__ volatile("fbci.pi f0, 7; flq2 f1, 0(%0); mov.m.x m0, %1, 0" ::"r"(offsets), "r"(cure == 2 ? 0xFF : 0x0F) : "f0", "f1");
    if (cure == 1)
        __asm__ volatile("fscwg.ps f0, f1(%0)" ::"r"(DATA(0)) : "memory");
    else
        __asm__ volatile("fswg.ps f0, (%0)" ::"r"(DATA(0)) : "memory");
    __asm__ volatile("mov.m.x m0, zero, 0xFF; fence" ::: "memory");
    expect(load(DATA(0) + 7), cure == 2 ? 7 : 0);
}

#define DOUBLED(move)                                                                    \
    __asm__ volatile("fbcx.ps f0, %1;" move "; fadd.ps f1, f1, f0; fsw.ps f1, 0(%0)"      \
                     ::"r"(DATA(0)), "r"(0x3F800000) : "f0", "f1", "memory")

KERNEL(cleared_lanes)
{
    if (hart)
        return;
    if (cure == 1)
        DOUBLED("fbcx.ps f1, %1");
    else if (cure == 2)
        DOUBLED("fsgnj.ps f1, f0, f0");
    else
        DOUBLED("fsgnj.s f1, f0, f0");
    expect(DATA(0)[7], 0x40000000);
}

static inline __attribute__((always_inline)) void scale_across_fma(const arguments *args, int gives_up)
{
    float scale = *FLAG(0) + 2;
    for (unsigned tile = 0; tile < *FLAG(1) + 2; tile++) {
        expect((uint32_t)(scale * (*FLAG(2) + 3)), 6);
        load_tile(args);
        fma(16, 0);
        wait(FMA);
        if (gives_up)
            GIVE_UP_FLOAT_REGISTERS();
    }
}

KERNEL(float_across_fma)
{
    if (hart == 0 && cure)
        scale_across_fma(args, 1);
    else if (hart == 0)
        scale_across_fma(args, 0);
}

KERNEL(early_result)
{
    if (hart)
        return;
    GIVE_UP_FLOAT_REGISTERS();
    load_tile(args);
    fma(16, 0);
    if (cure)
        wait(FMA);
    expect(get_f0(), 0);
}

KERNEL(early_reuse)
{
    if (hart)
        return;
    set_f0(7);
    store_f0(DATA(0), 16);
    if (cure)
        wait(STORE);
    set_f0(8);
    expect(get_f0(), 8);
}

KERNEL(few_rows)
{
    if (hart)
        return;
    GIVE_UP_FLOAT_REGISTERS();
    load_tile(args);
    fma((cure ? 5 : 4), 0);
    wait(FMA);
    expect(get_f0(), 0);
}

KERNEL(few_rows_with_tenb)
{
    if (hart)
        return;
    GIVE_UP_FLOAT_REGISTERS();
    load_tile(args);
    load_tenb(DATA(0));
    fma((cure ? 5 : 1), 1);
    wait(FMA);
    expect(get_f0(), 0);
}

/* Shire 1 waits for shire 0, whose harts need memory first. */
KERNEL(hot_line)
{
    word *flag = L2SCP(cure == 2)[200].words;
    if (hart == 0)
        store(flag, 0);
    fence();
    chip_barrier();
    if (hart < FAR) {
        for (int round = 0; round < 512; round++)
            for (int n = 0; n < 64; n++)
                (void)*DATA(n);
        shire_barrier();
        if (cure == 1)
            give_credit(FAR + hart, 1);
        else if (hart == 0)
            store(flag, 1);
    } else if (cure == 1) {
        take_credit(1);
    } else {
        while (!load(flag))
            for (int n = 0; cure == 3 && n < 400; n++)
                __asm__ volatile("nop");
    }
    expect(0, 0);
}
