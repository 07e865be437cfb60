"""A hart's L1. Translated code handles most hits itself. A slot is set * 4 + way."""

from memsys.access import Cause
from memsys.addresses import DRAM_SHIFT, LINE
from memsys.cache.l2 import hit, oldest_way, read_line, write_line
from memsys.lapses import check_read, check_write, room_at
from memsys.observation import Act, Path, is_watched, note_access, note_fill
from memsys.ports import is_near_code, place_or_fault, protect_code
from memsys.state import L1, L1_SLOTS, NOT_JUST_POLLS, WAYS, Port
from memsys.transport.view import await_line
from noc.native.primitives import copy, copy_small, digest, fill, lowest_bit
from noc.native.routines import inlined, routine, separate
from noc.native.structs import WORD, Words

# This is far from any address that exists, so that the test for a hit needs no valid bit.
NO_LINE = 0x5EAD_0000_DEAD_0001
MISSING = -1


@inlined
def data_of(l1: L1, slot: int) -> int:
    return l1.data.pointer + slot * LINE


@inlined
def first_slot(l1: L1, address: int) -> int:
    return (address >> 6 & l1.set_mask) * WAYS


@inlined
def slot_count(l1: L1) -> int:
    return (l1.set_mask + 1) * WAYS


@inlined
def find_slot(l1: L1, address: int) -> int:
    first = first_slot(l1, address)
    # Test one tag at a time: a wide load would stall on the tag that the last miss stored.
    for way in range(WAYS):
        if l1.lines[first + way] == address & -LINE:
            return first + way
    return MISSING


@inlined
def _forget(l1: L1, slot: int) -> None:
    l1.lines[slot] = l1.read_tags[slot] = l1.write_tags[slot] = NO_LINE
    l1.stamps[slot] = -1
    l1.soft_locked &= ~(1 << slot)


@routine
def reset_l1(l1: L1, sets: int, is_shared: bool, needs_slow_path: bool) -> None:
    """Empty the L1 without writing its dirty lines back."""
    for slot in range(L1_SLOTS):
        _forget(l1, slot)
    l1.dirty = l1.locked = l1.shared_clock = 0
    l1.set_mask, l1.is_shared = sets - 1, is_shared
    l1.needs_slow_path = needs_slow_path


@inlined
def _write_back(port: Port, slot: int) -> None:
    l1 = port.l1
    if l1.dirty >> slot & 1:
        l1.dirty &= ~(1 << slot)
        l1.write_tags[slot] = NO_LINE
        write_line(port.memory, l1.places[slot], data_of(l1, slot))


@routine
def flush_slot(port: Port, slot: int, keeps_copy: bool) -> None:
    _write_back(port, slot)
    if not keeps_copy and not port.l1.locked >> slot & 1:
        _forget(port.l1, slot)
        port.polled_count = NOT_JUST_POLLS  # no stamp is left to show that its spin reads the line


@routine
def evict_l1(port: Port) -> None:
    for slot in range(slot_count(port.l1)):
        flush_slot(port, slot, False)


@separate
def _oldest_unlocked(l1: L1, first: int) -> int:
    kept = l1.locked | l1.soft_locked
    if lowest_bit(~kept >> first | 1 << WAYS) == WAYS:
        kept = l1.locked
    oldest = first + lowest_bit(~kept >> first)
    for slot in range(oldest, first + WAYS):
        if not kept >> slot & 1 and l1.stamps[slot] < l1.stamps[oldest]:
            oldest = slot
    return oldest


@inlined
def _oldest(l1: L1, first: int) -> int:
    return first + oldest_way(Words(l1.stamps.pointer + first * WORD))


@inlined
def _victim(l1: L1, address: int) -> int:
    first = first_slot(l1, address)
    return _oldest_unlocked(l1, first) if l1.locked | l1.soft_locked else _oldest(l1, first)


@inlined
def _install(port: Port, slot: int, address: int, place: int) -> None:
    l1 = port.l1
    _write_back(port, slot)
    l1.soft_locked &= ~(1 << slot)
    l1.lines[slot], l1.places[slot] = address & -LINE, place & -LINE
    is_seen = port.memory.is_observed and is_watched(port.memory, place)
    l1.read_tags[slot] = NO_LINE if l1.is_shared or is_seen else address & -LINE


@inlined
def _touch(port: Port, slot: int) -> None:
    l1 = port.l1
    if l1.is_shared:
        l1.shared_clock += 1
        l1.stamps[slot] = l1.shared_clock
    else:
        l1.stamps[slot] = port.clock


@inlined
def try_access_line(port: Port, address: int, clock: int) -> int:
    """Do what `access_line` does if that needs no call. Else change nothing, and return MISSING."""
    l1 = port.own_l1
    slot = find_slot(l1, address)
    if slot == MISSING:
        slot, place = _oldest(l1, first_slot(l1, address)), (address & -LINE) + DRAM_SHIFT
        source = 0 if l1.dirty >> slot & 1 else hit(port.memory, place, 0)
        if not source:
            return MISSING
        l1.lines[slot] = l1.read_tags[slot] = address & -LINE
        l1.places[slot] = place
        port.l1_misses += 1
        copy(data_of(l1, slot), source, LINE)
    l1.stamps[slot] = clock
    return slot


@separate
def read_through_l2(port: Port, place: int) -> int:
    source = read_line(port.memory, place & -LINE)
    while not source:
        await_line(port, place)
        source = read_line(port.memory, place & -LINE)
    return source


@inlined
def access_line(port: Port, address: int, cause: int) -> int:
    """Return the slot that holds this address, filling one if need be."""
    slot, place, source = find_slot(port.l1, address), 0, 0
    if slot == MISSING:
        place = place_or_fault(port, address, cause)
        source = read_line(port.memory, place & -LINE)
        if not source:
            source = read_through_l2(port, place)
            slot = find_slot(port.l1, address)  # a sibling that shares the L1 may have been first
    if slot == MISSING:
        slot = _victim(port.l1, address)
        _install(port, slot, address, place)
        port.l1_misses += 1
        copy(data_of(port.l1, slot), source, LINE)
        note_fill(port.memory, place & -LINE, source, data_of(port.l1, slot))
    _touch(port, slot)
    return slot


@inlined
def _note(port: Port, act: int, slot: int, address: int, nbytes: int, data: int) -> None:
    if port.memory.is_observed:
        place = port.l1.places[slot] | address & LINE - 1
        note_access(port, Path.L1 | act, place, nbytes, data_of(port.l1, slot), data)


@inlined
def access_to_read(port: Port, address: int, nbytes: int) -> int:
    slot = access_line(port, address, Cause.LOAD_FAULT)
    check_read(port, port.l1.places[slot] | address & LINE - 1, nbytes)
    _note(port, Act.READ, slot, address, nbytes, data_of(port.l1, slot) + (address & LINE - 1))
    return slot


@inlined
def write_in_line(port: Port, address: int, source: int, nbytes: int) -> int:
    """Store bytes that lie within one line, and return its slot."""
    slot = access_line(port, address, Cause.STORE_FAULT)
    line = port.l1.places[slot]
    if is_near_code(port.memory, address & -LINE, LINE) or room_at(port.memory, line) < LINE:
        protect_code(port, address, nbytes)
        check_write(port, line | address & LINE - 1, nbytes)
    else:
        port.l1.write_tags[slot] = port.l1.read_tags[slot]
    port.l1.dirty |= 1 << slot
    _note(port, Act.WRITE, slot, address, nbytes, source)
    copy_small(data_of(port.l1, slot) + (address & LINE - 1), source, nbytes)
    return slot


@separate
def read_bytes(port: Port, address: int, target: int, nbytes: int) -> None:
    """Carry out any plain load, even one that spans two lines."""
    while nbytes:
        part = min(nbytes, LINE - (address & LINE - 1))
        slot = access_to_read(port, address, part)
        copy(target, data_of(port.l1, slot) + (address & LINE - 1), part)
        address, target, nbytes = address + part, target + part, nbytes - part


@separate
def write_bytes(port: Port, address: int, source: int, nbytes: int) -> None:
    while nbytes:
        part = min(nbytes, LINE - (address & LINE - 1))
        write_in_line(port, address, source, part)
        address, source, nbytes = address + part, source + part, nbytes - part


@routine
def zero_line(port: Port, address: int, place: int, slot: int) -> None:
    """Make the line zero and dirty without a fill, in `slot` or, given MISSING, in any."""
    l1 = port.l1
    protect_code(port, address, LINE)
    check_write(port, place, 1)
    present = find_slot(l1, address)
    if slot == MISSING:
        slot = _victim(l1, address) if present == MISSING else present
    if slot != present:
        if present != MISSING:
            flush_slot(port, present, False)
        _install(port, slot, address, place)
    _touch(port, slot)
    fill(data_of(l1, slot), 0, LINE)
    _note(port, Act.WRITE, slot, address, LINE, data_of(l1, slot))
    l1.dirty |= 1 << slot


@routine
def set_soft_lock(l1: L1, address: int, is_locked: bool) -> None:
    slot = find_slot(l1, address)
    if slot != MISSING:
        l1.soft_locked = l1.soft_locked & ~(1 << slot) | is_locked << slot
        l1.needs_slow_path |= is_locked


@routine
def digest_dirty_lines(l1: L1) -> int:
    total, dirty = 0, l1.dirty
    while dirty:
        slot = lowest_bit(dirty)
        dirty &= dirty - 1
        total += digest(Words(data_of(l1, slot)), LINE // WORD) ^ l1.lines[slot]
    return total
