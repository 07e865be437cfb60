"""Random tensor multiplies, quantisation and transfers, against the reference and sys_emu."""

import functools

import numpy as np
import pytest

from tests.shires import operands
from tests.shires.program import SEEDS
from tests.shires.tensor_program import (
    FMA_DONE,
    QUANT_DONE,
    STORE_DONE,
    TRANSFER_DONE,
    USE_MASK,
    TensorProgram,
    placed,
)

pytestmark = pytest.mark.parametrize("seed", SEEDS)
with_and_without_flags = pytest.mark.parametrize("reads_flags", [True, False])

KINDS = {"fp32": 0, "fp16": 1, "int8": 3}
FROM_TENB, TO_TENB = 1 << 20, 1 << 52
SEND, RECEIVE, BROADCAST, REDUCE = range(4)
COMBINERS = 0, 0, 2, 3, 4, 6, 7, 8


def matrix_data(p, kind, words):
    if kind == "int8":
        return operands.integers(p.rng, (p.minions, 4 * words), np.uint8).view(np.uint32)
    return p.floats(words, np.float16 if kind == "fp16" else np.float32)


@functools.cache
def multiplies(kind, reads_flags, seed):
    p = TensorProgram([seed, reads_flags], reads_flags=reads_flags)
    p.fill_l1_scratchpad(matrix_data(p, kind, 768))
    for turn, uses_tenb in enumerate([False, True] * (3 if kind == "int8" else 1)):
        p.fill_registers(p.floats(256))
        p.choose_rounding()
        p.choose_mask()
        control = p.bits(USE_MASK, (56, 51), (17, 12), (9, 4), (0, 0)) | KINDS[kind] << 1
        if kind == "int8":
            control |= p.bits((23, 21))
        # Flags tell most about a small product. The largest is what kernels use.
        depth = operands.mix(p.rng, p.below(16), p.below(2))
        control[:2], depth[:2] = control[:2] | 0x3F << 51, 15
        control |= placed(depth, 47) | placed(p.below(16 - depth), 43)
        if uses_tenb:
            b = p.share("B", matrix_data(p, kind, 256))
            p.write("tensor_load", depth | TO_TENB, 64, offset=b)
        p.write("tensor_fma", control | uses_tenb * FROM_TENB, waits=[FMA_DONE])
        p.keep_registers(f"multiply {turn}")
    return p


@with_and_without_flags
@pytest.mark.parametrize("kind", KINDS)
def test_multiplies(check, kind, reads_flags, seed):
    check(multiplies(kind, reads_flags, seed))


@functools.cache
def cancelling_halves(reads_flags, seed):
    """C is close to minus a product or both, so the bits that the adder drops decide the result."""
    p = TensorProgram([seed, reads_flags], reads_flags=reads_flags)
    halves = operands.halves(p.rng, (p.minions, 48, 16, 2), exponents=range(7, 23))
    values = halves.view(np.float16).astype(float)
    products = values[:, :16, :1] * values[:, 16:17]
    near = operands.mix(p.rng, products[..., 0], products[..., 1], products.sum(axis=-1))
    p.fill_l1_scratchpad(halves)
    p.fill_registers(operands.nudged(p.rng, (-near).astype(np.float32).view(np.uint32)))
    p.write("tensor_fma", 0x3F << 51 | 16 << 12 | KINDS["fp16"] << 1, waits=[FMA_DONE])
    p.keep_registers("the sums")
    return p


@with_and_without_flags
def test_the_fp16_adder_drops_the_same_bits(check, reads_flags, seed):
    check(cancelling_halves(reads_flags, seed))


def test_a_multiply_that_does_not_pair_with_its_b_is_dropped(check, seed):
    p = TensorProgram(seed)
    p.fill_l1_scratchpad(p.floats(768))
    b = p.share("B", p.floats(256))
    for turn, loads in enumerate([0, 1, 0, 2, 1]):
        for _ in range(loads):
            p.write("tensor_load", p.below(2) | TO_TENB, 64, offset=b + p.bits((8, 6)))
        p.write("tensor_fma", p.bits((47, 47), (20, 20)), waits=[FMA_DONE])
        p.keep_registers(f"multiply {turn}")
    check(p)


@functools.cache
def quantisations(reads_flags, seed):
    p = TensorProgram([seed, reads_flags], reads_flags=reads_flags)
    p.fill_l1_scratchpad(p.floats(768))
    for turn, longest in enumerate([1, 1, 3, 10]):
        integers = operands.integers(p.rng, (p.minions, 256), np.uint32)
        p.fill_registers(operands.mix(p.rng, p.floats(256), integers))
        p.choose_rounding()
        # A zero ends the list of transforms.
        control = p.bits((61, 45)) | placed(p.rng.permutation(p.minions) % 11, 0)
        for position in range(1, longest):
            control |= placed(p.below(11), 4 * position)
        p.write("tensor_quant", control, waits=[QUANT_DONE])
        p.keep_registers(f"quantisation {turn}")
    return p


@with_and_without_flags
def test_quantisation(check, reads_flags, seed):
    check(quantisations(reads_flags, seed))


def transfer(p, title, control, count):
    p.fill_registers(p.floats(256))
    p.choose_rounding()
    control = placed(control, 0) | p.bits((61, 57)) | placed(count, 16)
    p.write("tensor_reduce", control, waits=[TRANSFER_DONE])
    p.keep_registers(title)


@with_and_without_flags
def test_send_and_receive_within_and_between_shires(check, reads_flags, seed):
    p = TensorProgram(seed, shires=2, reads_flags=reads_flags)
    # Partners stay together, because two receivers at once would hang a sender.
    seat = p.rng.permutation(p.minions)
    partner, pair = np.argsort(seat)[seat ^ 1], seat // 2
    for turn in range(2):
        control = p.one_of(*COMBINERS) << 24 | partner << 3 | (seat + turn) % 2
        transfer(p, f"exchange {turn}", control, p.one_of(0, 1, 2, 5, 32, 33, 127)[pair])
    check(p)


@pytest.mark.parametrize("command", [REDUCE, BROADCAST])
def test_each_level_of_the_tree(check, command, seed):
    p = TensorProgram(seed, shires=2)
    for height in range(6):
        control = p.one_of(*COMBINERS) << 24 | height << 3 | command
        transfer(p, f"level {height}", control, p.below(34)[np.arange(64) >> height + 1])
    check(p)


def test_operations_on_registers_follow_each_other_without_waits(check, seed):
    p = TensorProgram(seed, reads_flags=False)
    p.fill_l1_scratchpad(p.floats(768))
    p.fill_registers(p.floats(256))
    for turn in range(2):
        p.write("tensor_fma", p.bits((56, 51), (48, 47), (17, 12), (9, 4), (1, 1)))
        p.write("tensor_quant", p.bits((61, 45)) | 6)
        p.write("tensor_reduce", p.bits((61, 57)) | 20 << 16 | turn << 3 | REDUCE)
        offset = p.share(f"results {turn}", p.noise(256))
        p.write("tensor_store", 0x3F << 51, 64, offset=offset, waits=[STORE_DONE] * turn)
    p.keep_registers("the last results")
    check(p)


def test_a_bad_partner_or_function_sets_tensor_error(check, seed):
    p = TensorProgram(seed)
    me = np.arange(32)
    transfer(p, "a transfer to itself", me << 3 | p.one_of(SEND, RECEIVE), p.below(4))
    transfer(p, "no such function", p.one_of(1, 5, 9, 15) << 24 | (me ^ 1) << 3 | RECEIVE, 1)
    check(p)
