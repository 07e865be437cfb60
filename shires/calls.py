"""Finds a running hart's callers, from its stack. Only what is slow anyway asks for them.

A *site* is a pc with a hash of its callers above it, so one word stands for a whole call stack.
A table for the whole process leads from each hash back to the return addresses.
"""

import functools
from typing import Annotated

import numpy as np
from numpy.typing import NDArray

from memsys.addresses import LINE, is_dram, locate
from memsys.cache.l1 import MISSING, data_of, find_slot
from memsys.cache.l2 import find_line
from memsys.ports import PC_BITS, PC_MASK
from memsys.state import Port
from memsys.transport.view import peek
from noc.native.primitives import bits, is_below, scramble
from noc.native.routines import inlined, routine, separate
from noc.native.structs import WORD, Struct, StructArray, Words, reserve
from shires.state import FP, RA, RETURNS, SP, HartState

DEEPEST_CALLS = 32
HASH_BITS = 20
LANDING = 1  # makes `hart.landing` true, even for an operation with no callers


class FrameRule(Struct):
    """How to find the caller, from the pc `start` on. The frame's top is the sp of the call."""

    start: int
    base: int  # SP or FP, or 0 if there is no way
    size: int  # from the base register to the top
    ra_slot: int  # from the top to where ra is saved, or 0 while the register has it
    fp_slot: int


class FrameRules(Struct):
    count: int
    rows: Annotated[StructArray[FrameRule], 1]  # and more follow, in the order of their starts


@functools.cache
def call_table() -> NDArray[np.int64]:
    """By hash: the outermost return address, and above it the hash of those inside that call."""
    return reserve(WORD << HASH_BITS).view(np.int64)


def callers_at(site: int) -> tuple[int, ...]:
    """The return addresses of a site that this process has met, the innermost first."""
    returns: list[int] = []
    while site >> PC_BITS and len(returns) < DEEPEST_CALLS:
        site = int(call_table()[site >> PC_BITS])
        returns.append(site & PC_MASK)
    return tuple(filter(None, reversed(returns)))


@inlined
def _return_slot(sp: int) -> int:
    return sp >> 3 & RETURNS - 2


@inlined
def remember_return(hart: HartState, address: int) -> None:
    """Keep what a callee saves, in case the caches displace the copy on the stack."""
    slot = _return_slot(hart.x[SP])
    hart.returns[slot], hart.returns[slot + 1] = address, hart.x[FP]


@inlined
def _remembered(hart: HartState, slot: int) -> int:
    return hart.returns[slot] if hart.port.memory.is_observed else 0


@routine
def _saved_word(port: Port, address: int, otherwise: int) -> int:
    """Read the stack with no effect on any cache. A line that left the shire is out of reach."""
    memory, slot = port.memory, find_slot(port.l1, address)
    place = locate(memory.geometry, memory.index, address)
    if place < 0 or address & WORD - 1:
        return 0
    line = data_of(port.l1, slot) if slot != MISSING else 0
    if not line and is_dram(place):
        line = find_line(memory, place & -LINE)
    if not line:
        line = peek(memory, place & -LINE)
    return Words(line + (address & LINE - 1))[0] if line else otherwise


@inlined
def _rule_at(rules: FrameRules, pc: int) -> FrameRule:
    low, high = 0, rules.count
    while high - low > 1:
        middle = low + high >> 1
        if rules.rows[middle].start <= pc:
            low = middle
        else:
            high = middle
    return rules.rows[low]


@separate
def find_site(hart: HartState) -> int:
    port, code = hart.port, hart.shire.code
    if hart.landing:
        return hart.landing & ~PC_MASK | port.pc
    pc, sp, fp, ra, callers = port.pc, hart.x[SP], hart.x[FP], hart.x[RA], 0
    for _ in range(DEEPEST_CALLS):
        rule = _rule_at(FrameRules(code.frame_rules), pc)
        sp = (fp if rule.base == FP else sp) + rule.size
        if rule.ra_slot:
            ra = _saved_word(port, sp + rule.ra_slot, _remembered(hart, _return_slot(sp)))
        if not rule.base or not is_below(ra - 1 - code.start, code.nbytes):
            break
        if rule.fp_slot:
            fp = _saved_word(port, sp + rule.fp_slot, _remembered(hart, _return_slot(sp) + 1))
        link = callers << PC_BITS | ra
        callers = max(bits(scramble(link), 0, HASH_BITS), 1)
        if code.calls[callers] != link:  # all cores share the table
            code.calls[callers] = link
        pc, ra = ra - 1, 0
    return callers << PC_BITS | port.pc
