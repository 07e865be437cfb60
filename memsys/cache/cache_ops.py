"""Evict, flush and prefetch, one line at a time."""

from memsys.access import Cause, Level
from memsys.addresses import DRAM_SHIFT, LINE, is_dram
from memsys.cache.l1 import (
    FEWEST_SLOTS,
    MISSING,
    access_line,
    find_slot,
    flush_slot,
    read_through_l2,
    slot_count,
)
from memsys.cache.l2 import flush_line
from memsys.cache.l2_sets import DIRTY, NO_WAY, find_any, set_of, to_back
from memsys.ports import end_hart, give_way
from memsys.state import Port
from memsys.transport.requests import home_of
from noc.messages import SERVICE
from noc.native.primitives import is_below, lowest_bit
from noc.native.routines import inlined, routine


@inlined
def try_to_evict(port: Port, address: int, count: int) -> bool:
    """Evict adjacent lines of DRAM, and tell whether that is done. It stops at a dirty one."""
    l1, memory = port.l1, port.memory
    slots = 0
    for slot in range(FEWEST_SLOTS):
        slots |= is_below(l1.lines[slot] - address, count * LINE) << slot
    if slot_count(l1) > FEWEST_SLOTS or slots & (l1.dirty | l1.locked):
        return False
    while slots:
        flush_slot(port, lowest_bit(slots), False)
        slots &= slots - 1
    for n in range(count):
        line = address + DRAM_SHIFT + n * LINE
        ways = set_of(memory, line)
        way = find_any(ways, line)
        if way != NO_WAY:
            if ways[way] & DIRTY:
                return False
            to_back(ways.pointer, way, 0)
    port.cache_op_homes |= 1 << SERVICE
    return True


@routine
def let_others_catch_up(port: Port, address: int) -> None:
    """Yield before evicting a dirty line.

    On a card, harts that are released together have all read before the first of them publishes.
    """
    slot = find_slot(port.l1, address)
    if slot != MISSING and port.l1.dirty >> slot & 1:
        port.may_be_ahead = False
        give_way(port)


@inlined
def push_down(
    port: Port, owner: Port, address: int, place: int, level: int, keeps_copy: bool
) -> None:
    """Write a line back as far as `level`, starting from the L1 of `owner`.

    The owner is the hart itself, unless the firmware acts on its sibling's part of the L1.
    """
    if level >= Level.L3 and not is_dram(place):
        end_hart(port, Cause.BUS_ERROR, address)
    slot = find_slot(owner.l1, address)
    if slot != MISSING:
        flush_slot(owner, slot, keeps_copy)
    if level >= Level.L3 or not is_dram(place):
        flush_line(port.memory, place, keeps_copy)
        # Wait even with nothing to write: the line may have been displaced, and be on its way.
        port.cache_op_homes |= 1 << home_of(port.memory, place)


@routine
def prefetch_line(port: Port, address: int, place: int, level: int) -> None:
    if level == Level.L1:
        access_line(port, address, Cause.LOAD_FAULT, False)
    elif not is_dram(place):
        end_hart(port, Cause.BUS_ERROR, address)
    elif level == Level.L2:
        read_through_l2(port, place)
