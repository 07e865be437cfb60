/* Kernels with one bottleneck each. With `fixed`, each takes the verdict's advice.
 * A comment at the end of a line marks it for the tests. */
#include <etdist/simd.h>
#include <platform.h>

typedef struct {
    float *data;
    uint64_t kind, fixed;
} arguments;

#define KERNEL static __attribute__((noinline)) void
#define LOOP(i, count) _Pragma("nounroll") for (uint64_t i = 0; i < (count); i++)
#define UNROLLED(i, count) _Pragma("unroll 16") for (uint64_t i = 0; i < (count); i++)
#define KEEP(value) asm volatile("" : : "f"(value))
#define WORK(passes) LOOP(pass, passes) asm volatile(".rept 32; nop; .endr")
#define HART get_hart_id()

KERNEL idle(arguments a)
{
    if (a.fixed || HART % 16 == 0)
        WORK(a.fixed ? 50 : 800); /* idle */
}

KERNEL imbalance(arguments a)
{
    LOOP(phase, 4) {
        WORK(a.fixed ? 51 : HART == 77 ? 200 : 50); /* imbalance */
        et_barrier_shires(3); /* waits */
    }
}

KERNEL barrier(arguments a)
{
    LOOP(phase, a.fixed ? 5 : 40) {
        WORK(a.fixed ? 8 : 1);
        et_barrier_shires(3); /* barrier */
    }
}

KERNEL atomics(arguments a)
{
    LOOP(i, 50) {
        if (!a.fixed || !i)
            atomic_add_global_32((uint32_t *)a.data, a.fixed ? 50 : 1); /* atomics */
    }
}

KERNEL scalar(arguments a)
{
    volatile float *x = a.data;
    if (a.fixed)
        UNROLLED(i, 256) KEEP(f32x8_splat(3) * *(volatile f32x8 *)x);
    else
        UNROLLED(i, 2048) KEEP(3 * x[i % 8]); /* scalar */
}

KERNEL branch(arguments a)
{
    if (a.fixed)
        UNROLLED(i, 2048) asm volatile("nop; nop");
    else
        LOOP(i, 2048) asm volatile("nop; nop"); /* branch */
}

KERNEL dependency(arguments a)
{
    if (a.fixed)
        UNROLLED(i, 512) asm volatile("fadd.ps f0,f0,f4; fadd.ps f1,f1,f4; fadd.ps f2,f2,f4; fadd.ps f3,f3,f4");
    else
        UNROLLED(i, 2048) asm volatile("fadd.ps f0, f0, f4"); /* dependency */
}

KERNEL slow_instruction(arguments a)
{
    uint64_t divisor = 8 + (a.kind >> 32);
    if (a.fixed)
        UNROLLED(i, 256) asm volatile("" : : "r"(i >> divisor));
    else
        UNROLLED(i, 256) asm volatile("" : : "r"(i / divisor)); /* slow instruction */
}

KERNEL instructions(arguments a)
{
    WORK(a.fixed ? 50 : 200); /* instructions */
}

KERNEL stride(arguments a)
{
    volatile uint32_t *matrix = (uint32_t *)a.data;
    uint64_t across = a.fixed ? 16 : 1, down = a.fixed ? 1 : 16;
    LOOP(j, 64) UNROLLED(i, 16) matrix[j % 16 * across + i * down]; /* stride */
}

KERNEL reuse(arguments a)
{
    volatile f32x8 *x = (f32x8 *)a.data;
    LOOP(pass, a.fixed ? 16 : 64) UNROLLED(i, 64) {
        f32x8 value = x[i]; /* reuse */
        for (int use = 0; use < 2; use++)
            asm volatile("fsgnj.ps f31, %0, %0" : : "f"(value) : "f31");
    }
}

KERNEL latency(arguments a)
{
    volatile f32x8 *x = (f32x8 *)a.data + HART * 512;
    LOOP(block, 32) {
        if (a.fixed)
            l2_prefetch(x + 16 * block + 16, 8, 64);
        UNROLLED(i, 16) {
            f32x8 value = x[16 * block + i]; /* latency */
            asm volatile("fsgnj.ps f31, %0, %0" : : "f"(value) : "f31");
        }
    }
}

/* Lines that are 2 KB apart have the same home. */
KERNEL hot_spot(arguments a)
{
    uint64_t pitch = a.fixed ? 66 : 64;
    volatile f32x8 *x = (f32x8 *)a.data + HART % 64 * 32 * pitch;
    UNROLLED(i, 64) KEEP(x[i / 2 * pitch + i % 2]); /* hot spot */
}

/* Every hart evicts the whole buffer. With the cure, each takes a part. */
KERNEL evicts(arguments a)
{
    LOOP(i, a.fixed ? 1 : 64) {
        evict_past_l2(a.data + 256 * (a.fixed ? HART % 64 : i), 16, 64); /* evicts */
        WAIT_CACHEOPS
    }
}

/* Lines that are 8 KB apart are in the same bank of DRAM. */
KERNEL dram_bank(arguments a)
{
    volatile f32x8 *x = (f32x8 *)a.data + HART * (a.fixed ? 514 : 512);
    UNROLLED(i, 512) KEEP(x[i]); /* dram bank */
}

KERNEL bandwidth(arguments a)
{
    volatile f32x8 *x = (f32x8 *)a.data + HART * 514;
    UNROLLED(i, a.fixed ? 256 : 512) KEEP(x[i]); /* bandwidth */
}

KERNEL banks(arguments a)
{
    if (get_thread_id())
        return;
    setup_cache_scp();
    uint64_t pitch = a.fixed ? 16384 + 64 : 16384, first = (uint64_t)a.data + HART / 2 * 16 * pitch;
    LOOP(k, 16) {
        tensor_load(0, 0, 0, 0, 0, first + 64 * k, 0, 15, pitch, 0); /* banks */
        WAIT_TENSOR_LOAD_0
        tensor_fma(0, 3, 0, 15, 0, 0, 0, 0, 0, 0, 0, TENSOR_FMA_OP_FP32, !k);
    }
}

KERNEL multiplies(uint64_t count, uint64_t type)
{
    if (get_thread_id())
        return;
    setup_cache_scp();
    LOOP(k, count) tensor_fma(0, 3, 15, 15, 0, 0, 0, 0, 0, 16, 0, type, !k); /* tensor */
    WAIT_TENSOR_FMA
}

KERNEL tensor(arguments a)
{
    multiplies(a.fixed ? 20 : 40, a.fixed ? TENSOR_FMA_OP_FP16 : TENSOR_FMA_OP_FP32);
}

/* As many products as 32 tiles of fp16 have. */
KERNEL arithmetic(arguments a)
{
    if (a.fixed)
        multiplies(32, TENSOR_FMA_OP_FP16);
    else
        LOOP(i, 256) asm volatile(".rept 8; .irp n,0,1,2,3,4,5,6,7; fmadd.ps f\\n,f8,f9,f\\n; .endr; .endr"); /* arithmetic */
}

/* Each pass runs a little of each of 64 lines of code. The cure puts those parts side by side. */
KERNEL fetch(arguments a)
{
    if (a.fixed)
        LOOP(pass, 50) asm volatile(".rept 64; j 1f; 1:; .endr");
    else
        LOOP(pass, 50) asm volatile(".rept 64; j 1f; .skip 62; 1:; .endr"); /* fetch */
}

/* Shire 1 polls a word in the scratchpad through which shire 0 streams. With the cure, one hart does. */
KERNEL pollers(arguments a)
{
    if (get_shire_id() == 1) {
        if (!a.fixed || HART == 64)
            LOOP(i, 200) KEEP((float)atomic_add_global_32(et_shire_l2scp(0, 0x40000), 0));
    } else {
        volatile uint64_t *mine = et_shire_l2scp(0, 0x80000 + 0x4000 * HART);
        LOOP(i, 1024) mine[8 * (i % 256)];
    }
}

/* The cure does the work of eight launches. */
KERNEL cold_start(arguments a)
{
    WORK(a.fixed ? 8 : 1);
}

/* Hart 70 is late with a flag, for which hart 3 waits before its own work. */
KERNEL flag(arguments a)
{
    uint32_t *word = (uint32_t *)a.data;
    if (HART == 70) {
        WORK(600); /* before the flag */
        atomic_store_global_32(word, 1);
    } else if (HART == 3) {
        while (!atomic_load_global_32(word)) /* polls */
            ;
        WORK(200); /* after the flag */
        atomic_store_global_32(word, 0);
    }
}

KERNEL transfer(arguments a)
{
    if (HART == 70) {
        WORK(600);
        tensor_reduce_send(0, 1, 2);
    } else if (HART == 4) {
        tensor_reduce_recv(0, TENSOR_REDUCE_OP_FADD, 1, 35);
        WAIT_TENSOR_REDUCE
        WORK(200);
    }
}

int64_t entry_point(const arguments *args)
{
    static void (*const kernels[])(arguments) = {
        idle, imbalance, barrier, atomics, scalar, branch, dependency, slow_instruction,
        instructions, stride, reuse, latency, bandwidth, banks, tensor, arithmetic, cold_start,
        hot_spot, evicts, fetch, pollers, flag, transfer, dram_bank,
    };
    kernels[args->kind](*args);
    return 0;
}
