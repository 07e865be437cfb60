"""Every instruction, alone and in random programs, against the reference and sys_emu."""

import functools

import numpy as np
import pytest

from shires.isa import INSTRUCTIONS
from tests.shires import operands
from tests.shires.cases import add_case, base_of, follows_frm
from tests.shires.instructions import FREE_REGISTERS, family, random_fields, spell
from tests.shires.program import SEEDS, Program
from tests.shires.reference.interpreter import ROUNDING_MODES
from tests.shires.test_approximate import APPROXIMATE
from tests.shires.test_traps import TRAPPING

FAMILIES = {name: family(name) for name in ("integer", "floating", "packed", "memory", "csrs")}


def variants(mnemonic):
    """The fields to fix in each of an instruction's cases. The rest are random."""
    fields = INSTRUCTIONS[mnemonic].fields
    apart = {key: 8 + n for n, key in enumerate(fields) if fields[key].kind in "xf"}
    apart |= {"rm": 0} if "rm" in fields else {}
    yield apart
    # A masked result that replaces its own source is a different host instruction.
    if "fd" in fields and "fs1" in fields and not mnemonic.endswith(".s"):
        yield apart | {"fd": apart["fs1"]}
    if "rm" in fields:
        yield from ({"rm": mode} for mode in ROUNDING_MODES.values() if mode)
    else:
        yield from [{}] * (3 if {"imm", "uimm", "csr"} & {*fields} else 1)


@functools.cache
def each_alone(name, seed, reads_flags=True):
    program, rng = Program(), operands.Random(seed)
    program.emit(f"csrrwi x0, frm, {1 + seed % 4}")
    cases = [(mnemonic, fixed) for mnemonic in FAMILIES[name] for fixed in variants(mnemonic)]
    # Code is translated once for each frm that reaches it, so the cases that vary it come last.
    for mnemonic, fixed in sorted(cases, key=lambda case: follows_frm(*case)):
        add_case(program, rng, mnemonic, reads_flags=reads_flags, **fixed)
    return program


@functools.cache
def mixture(seed, reads_flags):
    """A loop of instructions that feed each other, with branches and plain memory accesses."""
    program, rng = Program(), operands.Random([seed, reads_flags])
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
def test_each_instruction_gives_the_reference_result(check, name, seed):
    check(each_alone(name, seed))


@pytest.mark.parametrize("seed", SEEDS)
def test_floats_are_the_same_in_a_kernel_that_never_reads_the_flags(check, seed):
    check(each_alone("floating", seed, reads_flags=False))


@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.parametrize("reads_flags", [True, False])
def test_instructions_feed_each_other(check, reads_flags, seed):
    check(mixture(seed, reads_flags))


@pytest.mark.parametrize("join", ["for.pi", "fxor.pi", "fadd.pi"])
def test_bits_from_two_registers_merge_into_one_of_them(check, join):
    """LLVM 22 gets this wrong on AVX-512 hosts if it can see the whole pattern."""
    program, rng = Program(), operands.Random(0)
    program.record(join, operands.noise(rng, (64, 24)))
    for target in (1, 2):
        program.emit(
            f"""
            flq2 f1, 0(x3); flq2 f2, 32(x3); ld x5, 64(x3); mov.m.x m0, x0, 255
            fandi.pi f3, f1, 15; fandi.pi f4, f2, -16; mova.m.x x5; {join} f{target}, f3, f4
            fsq2 f{target}, {64 + 32 * target}(x3)
            """
        )
    check(program)


def test_every_instruction_in_the_table_has_a_test():
    compared = {mnemonic for mnemonics in FAMILIES.values() for mnemonic in mnemonics}
    # Every kernel here ends with an ecall, and test_syscalls has the other calls.
    assert set(INSTRUCTIONS) == {*compared, *APPROXIMATE, *TRAPPING, "ecall"}
