/* The tensor unit. Hart 1 may only wait and load into the L2 scratchpad.
 * Every count of rows, lines or columns is passed as the hardware takes it: minus one.
 * The compiler does not know that these operations use the f registers. */
#pragma once

#include <etdist/base.h>
#include <inttypes.h>

/* Events for tensor_wait. */
#define TENSOR_LOAD_WAIT_0 0
#define TENSOR_LOAD_WAIT_1 1
#define TENSOR_FMA_WAIT 7
#define TENSOR_STORE_WAIT 8
#define TENSOR_REDUCE_WAIT 9
#define TENSOR_QUANT_WAIT 10

/* Bit numbers in get_tensor_error(). */
#define TENSOR_ERROR_LOAD_TRANSFORM 1
#define TENSOR_ERROR_FCC_OVERFLOW 3
#define TENSOR_ERROR_SCP_DISABLED 4
#define TENSOR_ERROR_LOCKSW 5
#define TENSOR_ERROR_TL1_FMA 6
#define TENSOR_ERROR_MEM_FAULT 7
#define TENSOR_ERROR_STORE_COOP 8
#define TENSOR_ERROR_REDUCE 9

/* Steps of tensor_quant. */
#define QUANT_LAST_TRANS 0
#define QUANT_INT32_TO_FP32 1
#define QUANT_FP32_TO_INT32 2
#define QUANT_RELU 3
#define QUANT_INT32_ADD_ROW 4
#define QUANT_INT32_ADD_COL 5
#define QUANT_FP32_MUL_ROW 6
#define QUANT_FP32_MUL_COL 7
#define QUANT_SATINT8 8
#define QUANT_SATUINT8 9
#define QUANT_PACK_128B 10

/* How a receiver combines what it gets with what it has. */
typedef enum { FADD, FSUB, FMAX, FMIN, IADD, ISUB, IMAX, IMIN, FGET } reduce_transform_t;
#define TENSOR_REDUCE_OP_FADD 0
#define TENSOR_REDUCE_OP_FMAX 2
#define TENSOR_REDUCE_OP_FMIN 3
#define TENSOR_REDUCE_OP_IADD 4
#define TENSOR_REDUCE_OP_IMAX 6
#define TENSOR_REDUCE_OP_IMIN 7
#define TENSOR_REDUCE_OP_FGET 8

typedef struct et_tensor_load_conf {
    bool use_tmask, use_coop, use_tenb;
    uint64_t dst_start, transformation, rd_l2scp, addr, offset, num_lines, stride, id;
} et_tensor_load_conf_t;

typedef struct et_tensor_load_l2scp_conf {
    bool use_tmask;
    uint64_t dst_start, addr, num_lines, stride, id;
} et_tensor_load_l2scp_conf_t;

ETDIST_INLINE void tensor_wait(long event) { ETDIST_CSR_WRITE(tensor_wait, event); }
ETDIST_INLINE unsigned long get_tensor_error(void) { return ETDIST_CSR_READ(tensor_error); }
ETDIST_INLINE uint64_t get_tensor_mask(void) { return ETDIST_CSR_READ(tensor_mask); }
ETDIST_INLINE void tensor_coop(uint64_t group) { ETDIST_CSR_WRITE(tensor_coop, group); }

ETDIST_INLINE void tensor_mask(uint64_t unused, uint64_t rows)
{
    (void)unused;
    ETDIST_CSR_WRITE(tensor_mask, (uint16_t)rows);
}

ETDIST_INLINE void convolution_ctrl(uint64_t first_row, uint64_t first_column)
{
    ETDIST_CSR_WRITE(tensor_conv_ctrl, ETDIST_FIELD(first_row, 16, 32) | ETDIST_FIELD(first_column, 16, 0));
}

ETDIST_INLINE void convolution_size(uint64_t row_step, uint64_t rows, uint64_t column_step, uint64_t columns)
{
    ETDIST_CSR_WRITE(tensor_conv_size, ETDIST_FIELD(row_step, 8, 56) | ETDIST_FIELD(rows, 16, 32) |
                                           ETDIST_FIELD(column_step, 8, 24) | ETDIST_FIELD(columns, 16, 0));
}

/* Memory to the L1 scratchpad, or to TenB. */
ETDIST_INLINE void tensor_load(bool use_tmask, bool use_coop, uint64_t first_line, uint64_t transformation,
                               uint64_t use_tenb, uint64_t address, uint64_t offset, uint64_t lines,
                               uint64_t stride, uint64_t id)
{
    uint64_t mode = ETDIST_FIELD(use_tmask, 1, 63) | ETDIST_FIELD(use_coop, 1, 62) |
                    ETDIST_FIELD(transformation, 3, 59);
    uint64_t target = ETDIST_FIELD(first_line, 6, 53) | ETDIST_FIELD(use_tenb, 1, 52);
    uint64_t source = ETDIST_LINE(address) | ETDIST_FIELD(offset, 2, 4) | ETDIST_FIELD(lines, 4, 0);
    ETDIST_CSR_WRITE_WITH_X31(tensor_load, mode | target | source, ETDIST_STRIDE_AND_ID(stride, id));
}

ETDIST_INLINE void et_tensor_load(const et_tensor_load_conf_t *load)
{
    tensor_load(load->use_tmask, load->use_coop, load->dst_start, load->transformation, load->use_tenb,
                load->addr, load->offset, load->num_lines, load->stride, load->id);
}

ETDIST_INLINE void tensor_load_setup_b(bool use_coop, uint64_t address, uint64_t lines, uint64_t stride,
                                       uint64_t id)
{
    tensor_load(false, use_coop, 0, 0, true, address, 0, lines, stride, id);
}

/* Memory to the shire's L2 scratchpad. */
ETDIST_INLINE void et_tensor_load_l2scp(const et_tensor_load_l2scp_conf_t *load)
{
    uint64_t target = ETDIST_FIELD(load->dst_start / 4, 15, 48) | ETDIST_FIELD(load->dst_start, 2, 4);
    uint64_t source = ETDIST_LINE(load->addr) | ETDIST_FIELD(load->num_lines, 4, 0);
    ETDIST_CSR_WRITE_WITH_X31(tensor_load_l2, ETDIST_FIELD(load->use_tmask, 1, 63) | target | source,
                              ETDIST_STRIDE_AND_ID(load->stride, load->id));
}

/* f registers to memory. `columns` counts 16-byte pieces.
 * As in the vendor's SDK, the stride is cut to 44 bits, so it cannot be negative. */
ETDIST_INLINE void tensor_store(uint64_t register_step, uint64_t first_register, uint64_t columns,
                                uint64_t rows, uint64_t address, uint64_t cooperation, uint64_t stride)
{
    uint64_t source = ETDIST_FIELD(register_step, 2, 62) | ETDIST_FIELD(first_register, 5, 57);
    uint64_t shape = ETDIST_FIELD(columns, 2, 55) | ETDIST_FIELD(rows, 4, 51);
    uint64_t target = ETDIST_FIELD(cooperation, 2, 49) | ETDIST_FIELD(address / 16, 44, 4);
    ETDIST_CSR_WRITE_WITH_X31(tensor_store, source | shape | target, ETDIST_FIELD(stride / 16, 40, 4));
}

/* The L1 scratchpad to memory. */
ETDIST_INLINE void tensor_store_scp(uint64_t line_step, uint64_t first_line, uint64_t rows,
                                    uint64_t address, uint64_t stride)
{
    uint64_t source = ETDIST_FIELD(line_step, 2, 62) | ETDIST_FIELD(first_line, 6, 56) |
                      ETDIST_FIELD(rows, 4, 51) | ETDIST_FIELD(true, 1, 48);
    ETDIST_CSR_WRITE_WITH_X31(tensor_store, source | ETDIST_LINE(address), ETDIST_LINE(stride));
}

/* C += A B, or C = A B on the first pass. `b_columns` counts groups of four.
 * `type` is 0 for fp32, 1 for fp16 and 3 for int8. */
ETDIST_INLINE void tensor_fma(bool use_tmask, uint64_t b_columns, uint64_t a_rows, uint64_t a_columns,
                              uint64_t a_offset, bool tenc_to_registers, bool tenb_unsigned,
                              bool tena_unsigned, bool b_in_tenb, uint64_t b_line, uint64_t a_line,
                              uint64_t type, bool first_pass)
{
    uint64_t shape = ETDIST_FIELD(use_tmask, 1, 63) | ETDIST_FIELD(b_columns, 2, 55) |
                     ETDIST_FIELD(a_rows, 4, 51) | ETDIST_FIELD(a_columns, 4, 47);
    uint64_t int8 = ETDIST_FIELD(tenc_to_registers, 1, 23) | ETDIST_FIELD(tena_unsigned, 1, 22) |
                    ETDIST_FIELD(tenb_unsigned, 1, 21);
    uint64_t sources = ETDIST_FIELD(a_offset, 4, 43) | ETDIST_FIELD(b_in_tenb, 1, 20) |
                       ETDIST_FIELD(b_line, 8, 12) | ETDIST_FIELD(a_line, 8, 4);
    ETDIST_CSR_WRITE(tensor_fma, shape | int8 | sources | ETDIST_FIELD(type, 3, 1) | first_pass);
}

/* Applies step0, step1 and so on to a tile in the f registers, up to the first QUANT_LAST_TRANS. */
ETDIST_INLINE void tensor_quant(uint64_t first_register, uint64_t columns, uint64_t rows, uint64_t line,
                                uint64_t step9, uint64_t step8, uint64_t step7, uint64_t step6,
                                uint64_t step5, uint64_t step4, uint64_t step3, uint64_t step2,
                                uint64_t step1, uint64_t step0)
{
    uint64_t tile = ETDIST_FIELD(first_register, 5, 57) | ETDIST_FIELD(columns, 2, 55) |
                    ETDIST_FIELD(rows, 4, 51) | ETDIST_FIELD(line, 6, 45);
    uint64_t steps = ETDIST_FIELD(step0, 4, 0) | ETDIST_FIELD(step1, 4, 4) | ETDIST_FIELD(step2, 4, 8) |
                     ETDIST_FIELD(step3, 4, 12) | ETDIST_FIELD(step4, 4, 16) | ETDIST_FIELD(step5, 4, 20) |
                     ETDIST_FIELD(step6, 4, 24) | ETDIST_FIELD(step7, 4, 28) | ETDIST_FIELD(step8, 4, 32) |
                     ETDIST_FIELD(step9, 4, 36);
    ETDIST_CSR_WRITE(tensor_quant, tile | steps);
}

/* Transfers between minions. `registers` is a plain count; `action` is one of these. */
enum { ETDIST_SEND, ETDIST_RECEIVE, ETDIST_BROADCAST, ETDIST_REDUCE };

#define ETDIST_TRANSFER(first_register, operation, registers, partner, action)        \
    (ETDIST_FIELD(first_register, 5, 57) | ETDIST_FIELD(operation, 4, 24) |           \
     ETDIST_FIELD(registers, 8, 16) | ETDIST_FIELD(partner, 13, 3) | ETDIST_FIELD(action, 2, 0))

ETDIST_INLINE void tensor_reduce(uint64_t first_register, uint64_t operation, uint64_t registers,
                                 uint64_t partner, uint64_t action)
{
    ETDIST_CSR_WRITE(tensor_reduce, ETDIST_TRANSFER(first_register, operation, registers, partner, action));
}

ETDIST_INLINE void tensor_reduce_send(uint64_t first_register, uint64_t registers, uint64_t partner)
{
    tensor_reduce(first_register, 0, registers, partner, ETDIST_SEND);
}

ETDIST_INLINE void tensor_reduce_recv(uint64_t first_register, uint64_t operation, uint64_t registers,
                                      uint64_t partner)
{
    tensor_reduce(first_register, operation, registers, partner, ETDIST_RECEIVE);
}

ETDIST_INLINE void tensor_reduce_auto(uint64_t first_register, uint64_t operation, uint64_t registers,
                                      uint64_t level)
{
    tensor_reduce(first_register, operation, registers, level % 16, ETDIST_REDUCE);
}

ETDIST_INLINE void tensor_broadcast(uint64_t first_register, uint64_t operation, uint64_t registers,
                                    uint64_t level)
{
    tensor_reduce(first_register, operation, registers, level % 16, ETDIST_BROADCAST);
}

ETDIST_INLINE void tensor_reduce_autopair(uint64_t first_register, uint64_t operation, uint64_t registers,
                                          uint64_t first_level, uint64_t last_level, uint64_t action)
{
    uint64_t levels = ETDIST_FIELD(last_level, 4, 4) | ETDIST_FIELD(first_level, 4, 0);
    tensor_reduce(first_register, operation, registers, levels, action);
}

/* One value through f0. */
ETDIST_INLINE float tensor_reduce_float(float value, uint64_t operation, uint64_t registers,
                                        uint64_t partner, uint64_t action)
{
    register float in_f0 __asm__("f0") = value;
    __asm__ volatile("csrw tensor_reduce, %1"
                     : "+f"(in_f0)
                     : "r"(ETDIST_TRANSFER(0, operation, registers, partner, action)));
    return in_f0;
}

ETDIST_INLINE uint32_t tensor_reduce_uint32(uint32_t value, uint64_t operation, uint64_t partner,
                                            uint64_t action)
{
    float combined = tensor_reduce_float(__builtin_bit_cast(float, value), operation, 1, partner, action);
    return __builtin_bit_cast(uint32_t, combined);
}

/* Single instructions on a register given by number. */
#define mask_set(number, lanes) __asm__ volatile("mov.m.x m" #number ", zero, %0" : : "n"(lanes))
#define flw_ps(number, address) __asm__ volatile("flw.ps f" #number ", 0(%0)" : : "r"(address) : "memory")
#define fsw_ps(number, address) __asm__ volatile("fsw.ps f" #number ", 0(%0)" : : "r"(address) : "memory")
