"""The memory accesses that translated code hands over: misses, odd shapes, gathers, atomics.

A `site` is the instruction's pc times 256, plus the size of the access.
"""

from memsys.access import Scope
from memsys.addresses import ESR_BASE, FORBIDDEN, LINE, locate
from memsys.atomics import read_word, write_word
from memsys.cache.bypass import read_past_l1, start_atomic, write_past_l1
from memsys.cache.l1 import (
    MISSING,
    access_to_read,
    data_of,
    read_bytes,
    try_to_read,
    write_bytes,
    write_in_line,
)
from memsys.observation import is_watched
from memsys.ports import note_poll
from memsys.state import LANES, NOT_JUST_POLLS, ShireMemory
from memsys.transport.requests import await_replies
from noc.native.primitives import copy, copy_small, lowest_bit
from noc.native.routines import inlined, routine, separate
from noc.native.structs import WORD, Words
from shires.esrs import read_esr, write_esr
from shires.hints import gather_leading_lanes, hint_index
from shires.stacks import note_store
from shires.state import REGISTER_BYTES, HartState

ALL_LANES = 0xFF


@inlined
def _record_site(hart: HartState, clock: int, site: int) -> int:
    hart.port.pc, hart.port.clock = site >> 8, clock
    return site & 255


@inlined
def _is_esr(address: int) -> bool:
    return address >> 32 == ESR_BASE >> 32


@inlined
def _fits_line(address: int, size: int) -> bool:
    return (address & LINE - 1) + size <= LINE


@inlined
def _note_slot(hart: HartState, slot: int, address: int) -> None:
    hart.hints[hint_index(address)] = slot * 8


@inlined
def _is_usual(hart: HartState, address: int, size: int) -> bool:
    is_in_memory = _fits_line(address, size) and not _is_esr(address)
    return is_in_memory and not hart.port.own_l1.needs_slow_path


@separate
def _load_unusually(hart: HartState, address: int, size: int) -> int:
    if _is_esr(address) and size == WORD:
        hart.port.polled_count = NOT_JUST_POLLS
        Words(hart.lanes.pointer)[0] = read_esr(hart, address)
    elif _fits_line(address, size):
        slot = access_to_read(hart.port, address, size, False)
        _note_slot(hart, slot, address)
        return data_of(hart.port.l1, slot) + (address & LINE - 1)
    else:
        read_bytes(hart.port, address, hart.lanes.pointer, size)
    return hart.lanes.pointer


@separate
def load(hart: HartState, address: int, clock: int, site: int) -> int:
    """Carry out a load, and return a pointer to its bytes."""
    l1 = hart.port.own_l1
    if not l1.needs_slow_path and _fits_line(address, site & 255):
        slot = try_to_read(hart.port, address, clock)
        if slot != MISSING:
            _note_slot(hart, slot, address)
            return data_of(l1, slot) + (address & LINE - 1)
    return _load(hart, address, clock, site)


@separate
def _load(hart: HartState, address: int, clock: int, site: int) -> int:
    size = _record_site(hart, clock, site)
    if not _is_usual(hart, address, size):
        return _load_unusually(hart, address, size)
    slot = access_to_read(hart.port, address, size, True)
    _note_slot(hart, slot, address)
    return data_of(hart.port.l1, slot) + (address & LINE - 1)


@separate
def store(hart: HartState, address: int, clock: int, site: int) -> None:
    """Store the bytes that are in `hart.lanes`."""
    size = _record_site(hart, clock, site)
    if _is_usual(hart, address, size):
        note_store(hart, address)
        _note_slot(hart, write_in_line(hart.port, address, hart.lanes.pointer, size, True), address)
    elif _is_esr(address) and size == WORD:
        hart.port.polled_count = NOT_JUST_POLLS
        write_esr(hart, address, Words(hart.lanes.pointer)[0])
    else:
        _store_lane(hart, address, 0, size)


@routine
def load_masked(hart: HartState, address: int, clock: int, site: int, mask: int) -> int:
    size = site & 255
    # An observer must not hear of the lanes that are masked.
    is_whole = _fits_line(address, size) and not hart.port.memory.is_observed
    if mask == ALL_LANES or (mask and (size < REGISTER_BYTES or is_whole)):
        return load(hart, address, clock, site)
    _record_site(hart, clock, site)
    for lane in range(LANES):
        if mask >> lane & 1:
            read_bytes(hart.port, address + 4 * lane, hart.lanes.pointer + 4 * lane, 4)
    return hart.lanes.pointer


@routine
def store_masked(hart: HartState, address: int, clock: int, site: int, mask: int) -> None:
    if mask == ALL_LANES:
        store(hart, address, clock, site)
        return
    _record_site(hart, clock, site)
    for lane in range(LANES):
        if mask >> lane & 1:
            _store_lane(hart, address + 4 * lane, lane, 4)


@separate
def _store_lane(hart: HartState, address: int, lane: int, size: int) -> None:
    source = hart.lanes.pointer + 4 * lane
    note_store(hart, address)
    if _fits_line(address, size):
        _note_slot(hart, write_in_line(hart.port, address, source, size, False), address)
    else:
        write_bytes(hart.port, address, source, size)


@inlined
def _lane_address(hart: HartState, base: int, lane: int) -> int:
    return base + read_word(hart.offsets.pointer + 4 * lane, 4)


@inlined
def _is_watched(memory: ShireMemory, address: int) -> bool:
    """Tell whether the checker must see each lane's access."""
    place = locate(memory.geometry, memory.index, address) if memory.is_observed else FORBIDDEN
    return place >= 0 and is_watched(memory, place)


@routine
def gather(hart: HartState, size: int, base: int, mask: int) -> None:
    """Load from `base` plus each of `hart.offsets` into the low bytes of each of `hart.lanes`."""
    port, lanes = hart.port, hart.lanes.pointer
    clock, site = port.clock, port.pc << 8 | size
    while mask:
        lane = lowest_bit(mask)
        address = _lane_address(hart, base, lane)
        if address & size - 1 or port.l1.is_shared or _is_watched(port.memory, address):
            port.clock = clock + lane
            read_bytes(port, address, lanes + 4 * lane, size)
            mask &= mask - 1
        else:
            line = load(hart, address, clock + lane, site) & -LINE
            start = base - (address & -LINE)
            mask ^= gather_leading_lanes(line, hart.offsets.pointer, start, size, mask, lanes)


@routine
def gather_past_l1(hart: HartState, scope: int, size: int, base: int, mask: int) -> None:
    while mask:
        lane = lowest_bit(mask)
        mask &= mask - 1
        address = _lane_address(hart, base, lane)
        source = read_past_l1(hart.port, scope, address, size)
        copy_small(hart.lanes.pointer + 4 * lane, source, size)
        if not mask:
            note_poll(hart.port, address)


@routine
def scatter(hart: HartState, scope: int, size: int, base: int, mask: int) -> None:
    while mask:
        lane = lowest_bit(mask)
        mask &= mask - 1
        address = _lane_address(hart, base, lane)
        hart.port.clock += 1
        if scope == Scope.PLAIN:
            _store_lane(hart, address, lane, size)
        else:
            write_past_l1(hart.port, scope, address, hart.lanes.pointer + 4 * lane, size)


@routine
def load_past_l1(hart: HartState, scope: int, address: int, mask: int) -> None:
    if mask:
        source = read_past_l1(hart.port, scope, address, REGISTER_BYTES)
        copy(hart.lanes.pointer, source, REGISTER_BYTES)
        note_poll(hart.port, address)


@routine
def store_past_l1(hart: HartState, scope: int, address: int, size: int) -> None:
    write_past_l1(hart.port, scope, address, hart.lanes.pointer, size)


@routine
def packed_atomic(hart: HartState, scope: int, operation: int, base: int, mask: int) -> None:
    """Carry out an atomic for each lane. The old values replace the operands in `hart.lanes`."""
    for lane in range(LANES):
        if mask >> lane & 1:
            operand = read_word(hart.lanes.pointer + 4 * lane, 4)
            address = _lane_address(hart, base, lane)
            start_atomic(hart.port, scope, operation, 4, address, operand, 0, lane)
    await_replies(hart.port)
    for lane in range(LANES):
        write_word(hart.lanes.pointer + 4 * lane, 4, hart.port.replies[lane])
