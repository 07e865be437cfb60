"""Finds the short ways round a loop that have no barrier, no tensor work and at most one store."""

import functools
from collections import deque
from collections.abc import Iterator
from typing import NamedTuple

from memsys.access import Scope
from shires.isa import decode, size_of
from shires.isa.csrs import Csr
from shires.translate.effects import effects_of
from shires.translate.regions import JUMPS, Text, csr_of
from shires.translate.registers import Register

LONGEST_CYCLE = 200
MOST_BRANCHES = 48
RA, SP, FRAME_POINTER = 1, 2, 8
WORK = (Csr.FLB, Csr.TENSOR_LOAD, Csr.TENSOR_FMA, Csr.TENSOR_STORE, Csr.TENSOR_REDUCE)


class MemoryOperand(NamedTuple):
    base: int
    offset: int
    size: int
    scope: Scope
    is_atomic: bool

    @property
    def is_on_stack(self) -> bool:
        return self.base == SP or (self.base == FRAME_POINTER and self.offset < 0)


class LoopStep(NamedTuple):
    pc: int
    bits: int
    returns: tuple[int, ...] = ()  # the return addresses of the calls that it is inside


@functools.lru_cache(maxsize=1 << 14)
def mnemonic_of(bits: int) -> str:
    return decoded.instruction.mnemonic if (decoded := decode(bits)) else ""


@functools.lru_cache(maxsize=1 << 14)
def memory_operand(bits: int) -> MemoryOperand | None:
    decoded = decode(bits)
    if not decoded or not (access := decoded.instruction.access):
        return None
    # The last operand is the address, written as offset(base). Some name sp outright.
    offset, _, base = decoded.instruction.operands[-1].rstrip(")").partition("(")
    constant = decoded.operands[offset] if offset in ("imm", "uimm") else 0
    return MemoryOperand(decoded.operands.get(base, SP), constant, *access)


def is_branch(bits: int) -> bool:
    return len(effects_of(bits).successors or ()) == 2


@functools.lru_cache(maxsize=1 << 14)
def is_store(bits: int) -> bool:
    """Tell whether it stores to somewhere other than the stack."""
    operand = memory_operand(bits)
    return bool(operand and not operand.is_on_stack and not effects_of(bits).outputs)


@functools.lru_cache(maxsize=1 << 14)
def _is_work(bits: int) -> bool:
    return not mnemonic_of(bits) or csr_of(bits) in WORK


def _far_target(path: list[LoopStep]) -> list[int]:
    """Return the target of a path that ends in auipc and jalr, as a list of none or one."""
    if len(path) < 2 or mnemonic_of(path[-2].bits) != "auipc":
        return []
    upper, lower = decode(path[-2].bits), decode(path[-1].bits)
    assert upper and lower
    return [path[-2].pc + (upper.operands["imm"] << 12) + lower.operands.get("imm", 0)]


def next_places(path: list[LoopStep]) -> list[tuple[int, tuple[int, ...]]]:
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
    """Yield the ways from `head` back to it, the least branching first. Calls are followed."""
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
            places = next_places(path)
            if len(places) != 1:
                # A branch may come twice: to enter an inner loop, and to leave it.
                if path.count(path[-1]) <= 2:
                    open_paths += [(path.copy(), *place) for place in places]
                break
            [(pc, returns)] = places
