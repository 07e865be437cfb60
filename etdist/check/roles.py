"""Follows the value of each load and atomic through the machine code, to find the access's role.

Kernels use atomics both to signal and as their loads and stores. Only a signal orders harts.
"""

import functools
from collections import defaultdict, deque
from collections.abc import Hashable
from enum import Flag, auto

from etdist.check.cycles import LoopStep, is_branch, memory_operand, mnemonic_of, next_places
from etdist.check.polls import find_polls
from memsys.access import Scope
from memsys.observation import ROLE_SHIFT, Act
from shires.isa import decode, size_of
from shires.isa.csrs import Csr
from shires.translate.effects import effects_of
from shires.translate.regions import JUMPS, Text, csr_of
from shires.translate.registers import Register

MOST_STEPS, MOST_STEPS_FOR_A_PLAIN_LOAD = 600, 60
MOST_CALLERS = 8
AFTER_AN_EVICT = 12  # instructions
RESULTS = frozenset([Register("x", 10), Register("f", 10)])
# These move or merge bits, as a bit field's store does, and look at none of them.
COPIES = ("mv", "c.mv", "and", "c.and", "or", "c.or", "andi", "c.andi", "ori", "fmv.x.w", "fmv.w.x")
ZERO_TESTS = ("c.beqz", "c.bnez", "beq", "bne")


class Fate(Flag):
    """What happens to a value."""

    NOTHING = 0
    SPILLED = auto()
    STORED = auto()
    COMPUTED = auto()
    TESTED = auto()  # for being zero
    COMPARED = auto()
    FOLLOWED = auto()  # as an address


@functools.lru_cache(maxsize=1 << 14)
def _sources(bits: int) -> frozenset[Register]:
    """Leave out what an instruction only passes by: masked lanes, and x31 for most CSRs."""
    decoded = decode(bits)
    named = decoded.operands if decoded else {}
    floats = {named[name] for name in ("fs1", "fs2", "fs3") if name in named}
    if csr_of(bits) is not None:
        return frozenset([Register("x", named["rs1"])] if "rs1" in named else [])
    inputs = effects_of(bits).inputs
    return frozenset(r for r in inputs if r.file == "x" or (r.file == "f" and r.number in floats))


@functools.lru_cache(maxsize=1 << 14)
def _is_copy(bits: int) -> bool:
    decoded, mnemonic = decode(bits), mnemonic_of(bits)
    is_move = mnemonic in ("addi", "addiw", "c.addiw") and decoded and not decoded.operands["imm"]
    return bool(is_move) or mnemonic in COPIES


def _carry(step: LoopStep, holders: frozenset[Hashable]) -> tuple[Fate, frozenset[Hashable]]:
    """Run one instruction. `holders` are the registers and slots that depend on the value."""
    sources, outputs = _sources(step.bits), effects_of(step.bits).outputs
    used, rest = sources & holders, holders - outputs
    if operand := memory_operand(step.bits):
        base = Register("x", operand.base)
        slot = len(step.returns), operand.base, operand.offset
        fate = Fate.FOLLOWED if base in used else Fate.NOTHING
        if used - {base}:
            return fate | (Fate.SPILLED if operand.is_on_stack else Fate.STORED), rest | {slot}
        if not outputs:
            return fate, rest - {slot}
        return fate, rest | outputs if slot in holders and not operand.is_atomic else rest
    if not used:
        return Fate.NOTHING, rest
    if is_branch(step.bits):
        is_test = len(sources) == 1 and mnemonic_of(step.bits) in ZERO_TESTS
        return Fate.TESTED if is_test else Fate.COMPARED, rest
    if csr_of(step.bits) is not None or effects_of(step.bits).successors is None:
        return Fate.FOLLOWED, rest
    return Fate.NOTHING if _is_copy(step.bits) else Fate.COMPUTED, rest | outputs


def _find_returns(text: Text) -> dict[int, list[int]]:
    """Map each return of a function that is called directly to the places where it may lead."""
    steps = [LoopStep(*each) for each in text.instructions]
    callers, onward = defaultdict[int, list[int]](list), dict[int, list[int]]()
    for before, step in zip([*steps[:1], *steps], steps, strict=False):
        places = next_places([before, step]) if mnemonic_of(step.bits) else []
        onward[step.pc] = [target for target, _ in places]
        if mnemonic_of(step.bits) in JUMPS and effects_of(step.bits).outputs:
            onward[step.pc] = [step.pc + size_of(step.bits)]
            for target, _ in places:
                callers[target] += onward[step.pc]
    returns = defaultdict[int, list[int]](list)
    for function, places_after in callers.items():
        reached, pending = {function}, [function]
        while pending:
            targets = onward.get(pc := pending.pop(), [])
            if not targets:
                returns[pc] += places_after
            pending += set(targets) - reached
            reached.update(targets)
    return returns


def _fate_of(
    text: Text, returns_to: dict[int, list[int]], pc: int, bits: int, *, is_plain: bool
) -> Fate:
    """Of a plain load, it is enough to know whether its value is more than copied."""
    fate, seen, operand = Fate.NOTHING, set[Hashable](), memory_operand(bits)
    is_reload = operand and operand.is_on_stack
    start = frozenset[Hashable](effects_of(bits).outputs)
    open_paths = deque([(LoopStep(pc, bits), pc + size_of(bits), tuple[int, ...](), start, False)])
    for _ in range(MOST_STEPS_FOR_A_PLAIN_LOAD if is_plain else MOST_STEPS):
        if not open_paths or (is_plain and fate & ~(Fate.SPILLED | Fate.STORED)):
            return fate
        previous, pc, returns, holders, has_branched = open_paths.popleft()
        if not holders or (pc, returns, holders) in seen or (found := text.fetch(pc)) is None:
            continue
        seen.add((pc, returns, holders))
        step = LoopStep(pc, found, returns)
        more, holders = _carry(step, holders)
        fate |= more
        has_branched |= is_branch(found)
        if is_reload and has_branched and holders:
            # Compilers reload variables that have no value yet, for paths that will not use them.
            return fate | Fate.SPILLED
        places = next_places([previous, step]) if mnemonic_of(found) else []
        if not places and holders & RESULTS:
            holders &= RESULTS
            places = [(after, ()) for after in returns_to.get(pc, [])[:MOST_CALLERS]]
            # A function that goes on to other work has only left the value there.
            if not places and (not has_branched or fate):
                fate |= Fate.COMPARED
        open_paths += [(step, *place, holders, has_branched) for place in places]
    return fate | Fate.COMPUTED if is_plain else fate


def _role(fate: Fate, mnemonic: str, *, may_signal: bool) -> int:
    if not fate:
        return Act.UNUSED
    if not fate & ~(Fate.SPILLED | Fate.STORED):
        return Act.COPIED | (0 if fate & Fate.STORED else Act.KEPT)
    if not may_signal or not fate & (Fate.TESTED | Fate.COMPARED | Fate.FOLLOWED):
        return 0
    if not mnemonic:
        return Act.DECIDES if fate & ~(Fate.SPILLED | Fate.TESTED) else Act.FLAG
    # A ticket that only picks a slot tells nothing of those who drew before.
    return 0 if "add" in mnemonic and not fate & (Fate.TESTED | Fate.COMPARED) else Act.FLAG


def _update_in(bits: int) -> str:
    """Return the mnemonic of an atomic that is more than a load. An OR is taken for one."""
    decoded, mnemonic = decode(bits), mnemonic_of(bits)
    assert decoded
    is_load = "amoor" in mnemonic or (mnemonic.startswith("amoadd") and not decoded.operands["rs2"])
    return mnemonic if "amo" in mnemonic and not is_load else ""


def find_roles(sections: tuple[tuple[int, bytes], ...]) -> bytes:
    """Return the role of the access that starts at each halfword, from the start of the code on."""
    text, start = Text(sections), sections[0][0] & -2
    roles = bytearray((max(address + len(data) for address, data in sections) - start + 1) // 2)
    since_evict, returns_to = AFTER_AN_EVICT, _find_returns(text)
    for pc, bits in text.instructions:
        since_evict = 0 if csr_of(bits) == Csr.EVICT_VA else since_evict + 1
        operand = memory_operand(bits)
        if not operand or not (operand.is_atomic or effects_of(bits).outputs):
            continue
        is_cached = operand.scope == Scope.PLAIN
        is_fresh = since_evict < AFTER_AN_EVICT and not operand.is_on_stack
        fate = _fate_of(text, returns_to, pc, bits, is_plain=is_cached and not is_fresh)
        role = _role(fate, _update_in(bits), may_signal=is_fresh or not is_cached)
        # Most plain loads that decide something read data.
        roles[pc - start >> 1] = (0 if is_cached and role == Act.DECIDES else role) >> ROLE_SHIFT
    for poll in find_polls(sections):
        roles[poll.pc - start >> 1] = (Act.FLAG | Act.POLL) >> ROLE_SHIFT
    return bytes(roles)
