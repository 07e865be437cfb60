"""Finds the loads with which a kernel waits: what they read is a flag, not data.

A waiting loop is short, stores nothing, and branches on a load whose address never changes.
"""

import functools
import re
from typing import NamedTuple

from shires.isa import decode
from shires.translate.effects import effects_of
from shires.translate.regions import JUMPS, Text, target_of
from shires.translate.registers import Register

LONGEST_LOOP = 48
LEAD_IN = 12  # compilers copy a loop's first test to just before it
SIZES = {"b": 1, "h": 2, "w": 4, "d": 8}


class Operand(NamedTuple):
    base: int
    offset: int
    size: int


class Poll(NamedTuple):
    pc: int
    loop: range
    operand: Operand
    keeps_base: bool  # so the address can be read off the registers anywhere in the loop


def memory_operand(bits: int) -> Operand | None:
    decoded = decode(bits)
    if not decoded or decoded.instruction.mnemonic in JUMPS:
        return None
    (instruction, values) = decoded
    if not (found := re.search(r"(\w*)\((\w+)\)", " ".join(instruction.operands))):
        return None
    letter = re.search(r"\.([wd])$|^(?:c\.|f)?[lg]([bhwd])", instruction.mnemonic)
    size = SIZES[letter[1] or letter[2]] if letter else 4
    return Operand(values.get(found[2], 2), values[found[1]] if "imm" in found[1] else 0, size)


def _polls_in(body: list[tuple[int, int]]) -> list[Poll]:
    written, carried = set[Register](), set[Register]()
    for _, bits in body:
        inputs, outputs, _ = effects_of(bits)
        if memory_operand(bits) and not outputs:
            return []
        carried |= inputs - written
        written |= outputs
    # Packed results merge with the old value, so every float register would look carried.
    varying = {register for register in carried & written if register.file == "x"}
    loop, sources, polls = range(body[0][0], body[-1][0] + 1), dict[Register, set[Poll]](), set()
    for pc, bits in body:
        inputs, outputs, successors = effects_of(bits)
        reaching = set[Poll]().union(*(sources.get(register, ()) for register in inputs))
        varies = bool(inputs & varying)
        if operand := memory_operand(bits):
            base = Register("x", operand.base)
            varies = base in varying
            reaching = set() if varies else {Poll(pc, loop, operand, base not in written)}
        if successors and len(successors) == 2:
            polls |= reaching
        varying = varying | outputs if varies else varying - outputs
        sources |= dict.fromkeys(outputs, reaching)
    return sorted(polls, key=lambda poll: poll.pc)


@functools.lru_cache(maxsize=64)
def find_polls(sections: tuple[tuple[int, bytes], ...]) -> list[Poll]:
    code = Text(sections).instructions
    index_of = {pc: index for index, (pc, _) in enumerate(code)}
    jumps = [
        (n, index_of[to]) for n, each in enumerate(code) if (to := target_of(*each)) in index_of
    ]
    polls = []
    for end, start in jumps:
        if not 0 <= end - start < LONGEST_LOOP:
            continue
        for poll in _polls_in(code[start : end + 1]):
            ways_in = [start, *(source for source, to in jumps if start <= to <= end)]
            before = [each for way in ways_in for each in code[max(0, way - LEAD_IN) : way]]
            copies = [pc for pc, bits in before if memory_operand(bits) == poll.operand]
            polls += [poll._replace(pc=pc) for pc in dict.fromkeys([poll.pc, *copies])]
    return polls
