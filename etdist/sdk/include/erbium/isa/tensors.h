/* The tensor unit. Transfers must stay among the first eight minions. */
#pragma once

#include <etsoc/isa/tensors.h>

#ifndef ERBIUM_TENSOR_ASSERT
#include <assert.h>
#define ERBIUM_TENSOR_ASSERT(condition) assert(condition)
#endif

#define ETDIST_BELOW(limit, value)                    \
    __extension__({                                   \
        uint64_t partner_or_level = (value);          \
        ERBIUM_TENSOR_ASSERT(partner_or_level < limit); \
        partner_or_level;                             \
    })

#define tensor_reduce_send(first_register, registers, partner) \
    tensor_reduce_send(first_register, registers, ETDIST_BELOW(8, partner))
#define tensor_reduce_recv(first_register, operation, registers, partner) \
    tensor_reduce_recv(first_register, operation, registers, ETDIST_BELOW(8, partner))
#define tensor_reduce_auto(first_register, operation, registers, level) \
    tensor_reduce_auto(first_register, operation, registers, ETDIST_BELOW(4, level))
#define tensor_broadcast(first_register, operation, registers, level) \
    tensor_broadcast(first_register, operation, registers, ETDIST_BELOW(4, level))
