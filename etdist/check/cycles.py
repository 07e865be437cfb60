"""Finds the short ways round a loop that have no barrier, no tensor work and at most one store."""

import functools
import re
from collections import deque
from collections.abc import Iterator
from typing import NamedTuple

from shires.isa import decode, size_of
from shires.isa.csrs import Csr
from shires.translate.effects import effects_of
from shires.translate.regions import JUMPS, Text, csr_of
from shires.translate.registers import Register

LONGEST_CYCLE = 200
MOST_BRANCHES = 48
SIZES = {"b": 1, "h": 2, "w": 4, "d": 8, "q": 32}
RA, SP, FRAME_POINTER = 1, 2, 8
WORK = (Csr.FLB, Csr.TENSOR_LOAD, Csr.TENSOR_FMA, Csr.TENSOR_STORE, Csr.TENSOR_REDUCE)


class MemoryOperand(NamedTuple):
    base: int
    offset: int
    size: int

    @property
    def is_on_stack(self) -> bool:
        return self.base == SP or (self.base == FRAME_POINTER and self.offset < 0)


class LoopStep(NamedTuple):
    pc: int
    bits: int
    returns: tuple[int, ...] = ()  # of the calls that it is inside


@functools.lru_cache(maxsize=1 << 14)
def mnemonic_of(bits: int) -> str:
    return decoded.instruction.mnemonic if (decoded := decode(bits)) else ""


@functools.lru_cache(maxsize=1 << 14)
def memory_operand(bits: int) -> MemoryOperand | None:
    decoded = decode(bits)
    if not decoded or decoded.instruction.mnemonic in JUMPS:
        return None
    (instruction, values) = decoded
    if not (found := re.search(r"(\w*)\((\w+)\)", " ".join(instruction.operands))):
        return None
    letter = re.search(r"\.([wd])$|^(?:c\.|f)?[lsg]([bhwdq])", instruction.mnemonic)
    size = SIZES[letter[1] or letter[2]] if letter else 4
    return MemoryOperand(
        values.get(found[2], SP), values[found[1]] if "imm" in found[1] else 0, size
    )


def is_branch(bits: int) -> bool:
    return len(effects_of(bits).successors or ()) == 2


@functools.lru_cache(maxsize=1 << 14)
def is_store(bits: int) -> bool:
    """Other than to the stack."""
    operand = memory_operand(bits)
    return bool(operand and not operand.is_on_stack and not effects_of(bits).outputs)


@functools.lru_cache(maxsize=1 << 14)
def _is_work(bits: int) -> bool:
    return not mnemonic_of(bits) or csr_of(bits) in WORK


def _far_target(path: list[LoopStep]) -> list[int]:
    """Of an auipc and a jalr."""
    if len(path) < 2 or mnemonic_of(path[-2].bits) != "auipc":
        return []
    upper, lower = decode(path[-2].bits), decode(path[-1].bits)
    assert upper and lower
    return [path[-2].pc + (upper.operands["imm"] << 12) + lower.operands.get("imm", 0)]


def _next_places(path: list[LoopStep]) -> list[tuple[int, tuple[int, ...]]]:
    pc, bits, returns = path[-1]
    inputs, outputs, distances = effects_of(bits)
    if mnemonic_of(bits) == "ecall":
        return [(pc + size_of(bits), returns)]
    targets = _far_target(path) if distances is None else [pc + each for each in distances]
    if mnemonic_of(bits) in JUMPS and outputs:
        return [(target, (*returns, pc + size_of(bits))) for target in targets]
    if not targets and returns and Register("x", RA) in inputs:
        return [(returns[-1], returns[:-1])]
    return [(target, returns) for target in targets]


def cycles_through(text: Text, head: int) -> Iterator[list[LoopStep]]:
    """Those with the fewest branches first. Calls are followed."""
    open_paths: deque[tuple[list[LoopStep], int, tuple[int, ...]]] = deque([([], head, ())])
    for _ in range(MOST_BRANCHES):
        if not open_paths:
            return
        path, pc, returns = open_paths.popleft()
        while len(path) < LONGEST_CYCLE:
            if path and pc == head and not returns:
                yield path
                break
            if (bits := text.fetch(pc)) is None or _is_work(bits):
                break
            if is_store(bits) and any(is_store(step.bits) for step in path):
                break
            path.append(LoopStep(pc, bits, returns))
            places = _next_places(path)
            if len(places) != 1:
                # A branch may come twice: to enter an inner loop, and to leave it.
                if path.count(path[-1]) <= 2:
                    open_paths += [(path.copy(), *place) for place in places]
                break
            [(pc, returns)] = places
