"""A hart's L1. Translated code handles most hits itself. A slot is set * 4 + way.

`is_usual` is a constant wherever it is passed. It promises that the L1 does not need the slow path,
so that the compiler leaves out all that concerns sharing, locks and observers.
"""

from memsys.access import Cause
from memsys.addresses import DRAM_SHIFT, LINE, NO_LINE, is_dram
from memsys.cache.l2 import hit, read_line, try_to_bring_in, write_line
from memsys.lapses import check_read, check_write, known_room_at, room_at
from memsys.observation import ANY_HIT, Act, Path, note_access, note_fill
from memsys.ports import is_near_code, place_or_fault, protect_code
from memsys.state import L1, NOT_JUST_POLLS, WAYS, Port
from memsys.transport.view import await_line
from noc.native.primitives import copy, copy_small, digest, fill, is_below, lowest_bit
from noc.native.routines import inlined, routine, separate
from noc.native.structs import WORD, Words

MISSING = -1
FEWEST_SLOTS = 2 * WAYS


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


@inlined
def reset_l1(l1: L1, sets: int, is_shared: bool, needs_slow_path: bool) -> None:
    """Empty the L1 without writing its dirty lines back. Slots outside its sets stay empty."""
    for slot in range(FEWEST_SLOTS, slot_count(l1)):
        _forget(l1, slot)
    for slot in range(FEWEST_SLOTS):
        _forget(l1, slot)
    l1.dirty = l1.locked = l1.soft_locked = l1.shared_clock = 0
    l1.set_mask, l1.is_shared = sets - 1, is_shared
    l1.needs_slow_path = needs_slow_path


@inlined
def _write_back(port: Port, l1: L1, slot: int) -> None:
    if l1.dirty >> slot & 1:
        l1.dirty &= ~(1 << slot)
        l1.write_tags[slot] = NO_LINE
        write_line(port.memory, l1.places[slot], data_of(l1, slot))


@routine
def flush_slot(port: Port, slot: int, keeps_copy: bool) -> None:
    _write_back(port, port.l1, slot)
    if not keeps_copy and not port.l1.locked >> slot & 1:
        _forget(port.l1, slot)
        port.l1.soft_locked &= ~(1 << slot)
        port.polled_count = NOT_JUST_POLLS  # no stamp is left to show that its spin reads the line


@routine
def evict_l1(port: Port) -> None:
    for slot in range(slot_count(port.l1)):
        flush_slot(port, slot, False)


@inlined
def write_back_l1(port: Port, dead_place: int, dead_bytes: int) -> None:
    """Write back the dirty lines, except those in a span that is dead."""
    dirty = port.l1.dirty
    while dirty:
        if not is_below(port.l1.places[lowest_bit(dirty)] - dead_place, dead_bytes):
            _write_back(port, port.l1, lowest_bit(dirty))
        dirty &= dirty - 1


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
    stamps = Words(l1.stamps.pointer + first * WORD)
    oldest = min(min(stamps[0] * 4, stamps[1] * 4 + 1), min(stamps[2] * 4 + 2, stamps[3] * 4 + 3))
    return first + (oldest & 3)


@inlined
def _l1_of(port: Port, is_usual: bool) -> L1:
    return port.own_l1 if is_usual else port.l1


@inlined
def _victim(l1: L1, address: int, is_usual: bool) -> int:
    first = first_slot(l1, address)
    has_locks = not is_usual and l1.locked | l1.soft_locked != 0
    return _oldest_unlocked(l1, first) if has_locks else _oldest(l1, first)


@inlined
def _install(port: Port, slot: int, address: int, place: int, source: int, is_usual: bool) -> None:
    """With no `source`, the caller gives the line its bytes."""
    l1 = _l1_of(port, is_usual)
    if source:
        port.l1_misses += 1
        copy(data_of(l1, slot), source, LINE)
    l1.lines[slot] = l1.read_tags[slot] = address & -LINE
    l1.places[slot] = place & -LINE
    if not is_usual:
        l1.soft_locked &= ~(1 << slot)
        if l1.is_shared or port.memory.is_observed:
            l1.read_tags[slot] = NO_LINE


@inlined
def _touch(port: Port, slot: int, is_usual: bool) -> None:
    l1 = _l1_of(port, is_usual)
    if not is_usual and l1.is_shared:
        l1.shared_clock += 1
        l1.stamps[slot] = l1.shared_clock
    else:
        l1.stamps[slot] = port.clock


@separate
def read_through_l2(port: Port, place: int) -> int:
    source = read_line(port.memory, place & -LINE)
    while not source:
        await_line(port, place)
        source = read_line(port.memory, place & -LINE)
    return source


@inlined
def _fill(port: Port, address: int, place: int, source: int, is_usual: bool) -> int:
    l1 = _l1_of(port, is_usual)
    slot = _victim(l1, address, is_usual)
    _write_back(port, l1, slot)
    _install(port, slot, address, place, source, is_usual)
    if not is_usual:
        note_fill(port.memory, place & -LINE, source, data_of(l1, slot))
    return slot


@separate
def _fill_when_fetched(port: Port, address: int, place: int) -> int:
    source = read_through_l2(port, place)
    slot = find_slot(port.l1, address)  # a sibling that shares the L1 may have been first
    return _fill(port, address, place, source, False) if slot == MISSING else slot


@inlined
def access_line(port: Port, address: int, cause: int, is_usual: bool) -> int:
    """Return the slot that holds this address, filling one if need be."""
    slot = find_slot(_l1_of(port, is_usual), address)
    if slot == MISSING:
        place = place_or_fault(port, address, cause)
        source = read_line(port.memory, place & -LINE)
        if source:
            slot = _fill(port, address, place, source, is_usual)
        else:
            slot = _fill_when_fetched(port, address, place)
    _touch(port, slot, is_usual)
    return slot


@inlined
def try_to_read(port: Port, address: int, clock: int) -> int:
    """Do a usual `access_to_read` if that needs no call. Else change nothing and return MISSING."""
    l1, memory = port.own_l1, port.memory
    slot = find_slot(l1, address)
    if slot == MISSING:
        slot, line = _oldest(l1, first_slot(l1, address)), (address & -LINE) + DRAM_SHIFT
        if l1.dirty >> slot & 1:
            return MISSING
        source = hit(memory, line, 0)
        if not source and is_dram(line) and known_room_at(memory, address + DRAM_SHIFT):
            source = try_to_bring_in(memory, line)
        if not source:
            return MISSING
        _install(port, slot, address, line, source, True)
    l1.stamps[slot] = clock
    return slot


@inlined
def _note(port: Port, act: int, slot: int, address: int, nbytes: int, data: int) -> int:
    """Return the kinds of hit on the slot that an observer need not hear of."""
    if not port.memory.is_observed:
        return ANY_HIT
    l1 = port.l1
    place = l1.places[slot] | address & LINE - 1
    hits = note_access(port, Path.L1 | act, place, nbytes, data_of(l1, slot), data)
    l1.read_tags[slot] = address & -LINE if hits and not l1.is_shared else NO_LINE
    return hits


@inlined
def access_to_read(port: Port, address: int, nbytes: int, is_usual: bool) -> int:
    slot = access_line(port, address, Cause.LOAD_FAULT, is_usual)
    check_read(port, port.l1.places[slot] | address & LINE - 1, nbytes)
    if not is_usual:
        _note(port, Act.READ, slot, address, nbytes, data_of(port.l1, slot) + (address & LINE - 1))
    return slot


@inlined
def write_in_line(port: Port, address: int, source: int, nbytes: int, is_usual: bool) -> int:
    """Store bytes that lie within one line, and return its slot."""
    slot = access_line(port, address, Cause.STORE_FAULT, is_usual)
    l1 = port.l1
    line = l1.places[slot]
    is_guarded = is_near_code(port.memory, address & -LINE, LINE)
    is_guarded = is_guarded or room_at(port.memory, line) < LINE
    if is_guarded:
        protect_code(port, address, nbytes)
        check_write(port, line | address & LINE - 1, nbytes)
    l1.dirty |= 1 << slot
    hits = ANY_HIT if is_usual else _note(port, Act.WRITE, slot, address, nbytes, source)
    if hits & Act.WRITE and not is_guarded:
        l1.write_tags[slot] = l1.read_tags[slot]
    copy_small(data_of(l1, slot) + (address & LINE - 1), source, nbytes)
    return slot


@separate
def read_bytes(port: Port, address: int, target: int, nbytes: int) -> None:
    """Carry out any plain load, even one that spans two lines."""
    while nbytes:
        part = min(nbytes, LINE - (address & LINE - 1))
        slot = access_to_read(port, address, part, False)
        copy(target, data_of(port.l1, slot) + (address & LINE - 1), part)
        address, target, nbytes = address + part, target + part, nbytes - part


@separate
def write_bytes(port: Port, address: int, source: int, nbytes: int) -> None:
    while nbytes:
        part = min(nbytes, LINE - (address & LINE - 1))
        write_in_line(port, address, source, part, False)
        address, source, nbytes = address + part, source + part, nbytes - part


@routine
def zero_line(port: Port, address: int, place: int, slot: int) -> None:
    """Make the line zero and dirty without a fill, in `slot` or, given MISSING, in any."""
    l1 = port.l1
    protect_code(port, address, LINE)
    check_write(port, place, 1)
    present = find_slot(l1, address)
    if slot == MISSING:
        slot = _victim(l1, address, False) if present == MISSING else present
    if slot != present:
        if present != MISSING:
            flush_slot(port, present, False)
        _write_back(port, l1, slot)
        _install(port, slot, address, place, 0, False)
    _touch(port, slot, False)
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
