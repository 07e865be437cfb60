"""Runs random kernels: `python wild_kernels.py FIRST_SEED KERNELS LAUNCHES`.

A kernel is many short blocks. Before each, a hart loads all its registers and the block's number
from a table, so that one translation meets thousands of operands.
"""

import faulthandler
import random
import struct
import sys
import tempfile
from dataclasses import replace
from pathlib import Path

import numpy as np

import etdist
from etdist import configs
from shires.isa.csrs import Csr
from shires.isa.table import INSTRUCTIONS

HARTS, ROUNDS, BLOCK_WORDS, NOP = 128, 24, 4, 0x13
CALLS = [*range(13), 301, 302]
ESRS = [0x3400C0, 0x3400D8, 0x340100, 0x3401F8, 0x3402F8, 0x300100, 0x31E100, 0x35FFF0, 0x35FFF8]
START = f"""
    .option norvc; .option norelax; .section .text.init, "ax"; .globl _start
_start:
    csrr x4, hartid; li x5, {ROUNDS * 256}; mul x4, x4, x5; ld x5, 0(a0); add x4, x4, x5
    csrw validation3, x4
next:
    csrr x4, validation3; addi x5, x4, 256; csrw validation3, x5
    .irp n, 0,1,2,3; flq2 f\\n, 32*\\n(x4); .endr
    la x5, blocks; ld x6, 0(x4); add x5, x5, x6
    .irp n, 1,2,3,{",".join(map(str, range(6, 32)))}; ld x\\n, 8*\\n(x4); .endr
    jr x5
blocks:
    li a0, 8; li a1, 0; li a2, 0; ecall; nop
""".replace(";", "\n")


def valid_instruction(dice):
    instruction = dice.choice(list(INSTRUCTIONS.values()))
    word = instruction.match | dice.getrandbits(8 * instruction.size) & ~instruction.mask
    return word if instruction.size == 4 else word | 1 << 16  # and a c.nop


def blocks_of(dice):
    def one(mnemonic, **operands):
        return [INSTRUCTIONS[mnemonic].encode(**operands)]

    usable = [csr for csr in Csr if csr != Csr.VALIDATION3]
    blocks = [one("csrrw", rd=7, csr=csr, rs1=11) for csr in usable]
    blocks += [one("csrrs", rd=7, csr=dice.getrandbits(12), rs1=11) for _ in range(2)]
    blocks += [one("addi", rd=10, rs1=0, imm=call) + one("ecall") for call in CALLS]
    blocks += [one("ecall"), one("sd", rs1=11, rs2=12, imm=0), one("ld", rd=7, rs1=11, imm=0)]
    blocks += [[valid_instruction(dice) for _ in range(dice.randint(1, 3))] for _ in range(100)]
    blocks += [[dice.getrandbits(32)] for _ in range(20)]
    return [block + [NOP] * (BLOCK_WORDS - len(block)) for block in blocks]


def operands(rng, device, kernel, buffer):
    """Each launch favours other kinds of value, so that some harts get far."""
    shape = (HARTS, ROUNDS, 32)

    def wild(bits=64):
        return rng.integers(0, 1 << bits, shape, np.uint64)

    def among(values):
        return rng.choice(np.array(values, np.uint64), shape)

    config = device.config
    shire = among([0, 1, 1, 2, 31, 32, 33, 0x7F, 0xFF])
    ends = [0x80_0400_0000, 0x80_0000_0000 + config.dram_bytes, 0x8000_0000 + config.l2scp_bytes]
    kinds = [
        wild(),
        wild() & wild() & wild(),
        ~wild(3),
        wild(7),
        buffer.address + (wild(12) & among([0xFFF, 0xFC0, 0xFC0])),
        buffer.address + wild(12) | wild(16) << 48,
        0x8000_0000 + (among([0, 1, 0x7F]) << 23) + wild(10) | wild(16) << 48,
        0x8000_0000 + ((shire & 0x7F) << 23) + wild(10),
        0x8000_0000 + wild(31),
        among([*ends, 1 << 32, 1 << 63, kernel.address + 128]) - wild(7),
        (1 << 32) + (shire << 22) + among(ESRS),
        wild(32) | among(ESRS) >> 3 << 40,
    ]
    chosen = rng.choice(len(kinds), shape, p=rng.dirichlet([0.2] * len(kinds)))
    table = np.choose(chosen, kinds)
    table[..., 31] &= rng.choice(np.array([0xC0, 0xFFFF, (1 << 64) - 1], np.uint64))  # the stride
    return table


def outcome(run_it):
    try:
        run, failure = run_it(), None
    except etdist.KernelError as error:
        run, failure = error.run, str(error)
    return run, (failure, run.instructions, run.prints, run.download(0).tobytes())


def fuzz(seed, launches, folder):
    blocks, rng = blocks_of(random.Random(seed)), np.random.default_rng(seed)
    source = folder / "wild.S"
    lines = [f".word {', '.join(map(hex, block))}\nj next\n" for block in blocks]
    source.write_text(START + "".join(lines))
    config = configs.load("tiny")
    if seed % 3 == 1:
        config = replace(config, l2_bytes=256, l2scp_bytes=1 << 16, dram_bytes=128 << 20)
    with etdist.Device(config, optimise="always" if seed % 4 == 3 else "never") as device:
        buffer, kernel = device.upload(rng.bytes(8192)), device.load(source)
        for launch in range(launches):
            print(f"seed {seed}, launch {launch}", flush=True)
            table = operands(rng, device, kernel, buffer)
            few = rng.choice(rng.choice([40, 60, len(blocks)]), rng.integers(1, 8)) + 1
            table[..., 0] = rng.choice(few, (HARTS, ROUNDS)) * 4 * (BLOCK_WORDS + 1)
            table[:, -1, 0] = table[1::2, : ROUNDS * (launch % 2), 0] = 0
            rows = device.upload(table)
            options = {
                "args": struct.pack("<Q", rows.address),
                "shires": int(rng.choice([1, 2, 3, 3])),
                "seed": launch if launch % 3 else None,
                "check": launch % 5 == 4,
                "timing": seed % 4 == 2,
                "max_instructions": 1 << 20,
            }
            run, first = outcome(lambda: device.launch(kernel, **options))  # noqa: B023
            if launch % 7 == 0:  # on fresh shires, so a read of stray host memory would differ
                assert outcome(lambda: etdist.replay(run))[1] == first  # noqa: B023
            rows.free()


if __name__ == "__main__":
    faulthandler.enable()
    first_seed, kernels, launches = map(int, sys.argv[1:])
    with tempfile.TemporaryDirectory() as folder:
        for seed in range(first_seed, first_seed + kernels):
            fuzz(seed, launches, Path(folder))
    print("survived")
