"""Every instruction, alone and in random programs, against the reference."""

import functools

import numpy as np
import pytest

from shires.isa import INSTRUCTIONS
from tests.shires import operands
from tests.shires.cases import add_case, base_of
from tests.shires.instructions import FREE_REGISTERS, family, random_fields, spell
from tests.shires.program import SEEDS, Program
from tests.shires.reference.interpreter import ROUNDING_MODES
from tests.shires.test_approximate import APPROXIMATE
from tests.shires.test_traps import TRAPPING

FAMILIES = {name: family(name) for name in ("integer", "floating", "packed", "memory", "csrs")}


@functools.cache
def each_alone(name, seed, reads_flags=True):
    program, rng = Program(), np.random.default_rng(seed)
    for mnemonic in FAMILIES[name]:
        fields = INSTRUCTIONS[mnemonic].fields
        variants = [{}] * (4 if "csr" in fields else 3 if {"imm", "uimm"} & {*fields} else 1)
        if "rm" in fields:
            variants = [{"rm": mode} for mode in ROUNDING_MODES.values()]
        # With two operands in one register, or x0 for one, an instruction shows little of itself.
        add_case(program, rng, mnemonic, reads_flags=reads_flags, **distinct_registers(mnemonic))
        for fixed in variants:
            add_case(program, rng, mnemonic, reads_flags=reads_flags, **fixed)
    return program


def distinct_registers(mnemonic):
    fields = INSTRUCTIONS[mnemonic].fields
    return {key: 8 + n for n, key in enumerate(fields) if fields[key].kind in "xf"} | {"rm": 0}


@functools.cache
def mixture(seed, reads_flags):
    """A loop of instructions that feed each other, with branches and plain memory accesses."""
    program, rng = Program(), np.random.default_rng([seed, reads_flags])
    x_slots = [f"x{n}, {8 * n}(x3)" for n in FREE_REGISTERS]
    f_slots = [f"f{n}, {256 + 32 * n}(x3)" for n in range(32)]
    floats = operands.singles(rng, (64, 384)).view(np.uint64)
    program.record("registers", np.hstack([operands.integers(rng, (64, 32)), floats]))
    program.emit(";".join([*(f"ld {s}" for s in x_slots), *(f"flq2 {s}" for s in f_slots)]))
    program.emit("li x4, 3; loop:")
    for _ in range(40):
        label = program.label()
        if rng.random() < 0.4:
            branch = rng.choice(["beq", "bne", "blt", "bge", "bltu", "bgeu"])
            program.emit(spell(branch, random_fields(rng, branch, offset=label)))
        for _ in range(6):
            program.emit(random_statement(rng, reads_flags))
        program.emit(f"{label}:")
    program.emit("addi x4, x4, -1; bne x4, x0, loop")
    program.emit(";".join([*(f"sd {s}" for s in x_slots), *(f"fsq2 {s}" for s in f_slots)]))
    program.emit("mova.x.m x4; sd x4, 24(x3)")
    if reads_flags:
        program.emit("csrrs x4, fcsr, x0; sd x4, 32(x3)")
    return program


def random_statement(rng, reads_flags):
    while True:
        names = FAMILIES[rng.choice(["integer", "floating", "floating", "packed", "memory"])]
        name = str(rng.choice(names))
        syntax = INSTRUCTIONS[name].operands
        if rng.random() < 0.02:
            mask = f"mov.m.x m0, x0, {rng.choice([255, 255, 15])}"
            flags = f"csrrw x{rng.integers(5, 32)}, fflags, x0" if reads_flags else mask
            return rng.choice([mask, flags, f"csrrwi x0, frm, {rng.integers(5)}"])
        if "imm(rs1)" in syntax and name != "jalr":
            return spell(name, random_fields(rng, name, rs1=3, imm=rng.integers(1280, 1760)))
        if not base_of(name) and "offset" not in syntax and name != "auipc":
            return spell(name, random_fields(rng, name))


@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.parametrize("name", FAMILIES)
def test_each_instruction_gives_the_reference_result(machine, name, seed):
    machine.check(each_alone(name, seed))


@pytest.mark.parametrize("seed", SEEDS)
def test_floats_are_the_same_in_a_kernel_that_never_reads_the_flags(machine, seed):
    machine.check(each_alone("floating", seed, reads_flags=False))


@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.parametrize("reads_flags", [True, False])
def test_instructions_feed_each_other(machine, reads_flags, seed):
    machine.check(mixture(seed, reads_flags))


def test_every_instruction_in_the_table_has_a_test():
    compared = {mnemonic for mnemonics in FAMILIES.values() for mnemonic in mnemonics}
    # Every kernel here ends with an ecall, and test_syscalls has the other calls.
    assert set(INSTRUCTIONS) == {*compared, *APPROXIMATE, *TRAPPING, "ecall"}
