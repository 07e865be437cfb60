"""A shire's L2, with the coalescing buffer. Nothing here waits."""

from memsys.addresses import ALL_BYTES, LINE, is_dram
from memsys.observation import Act, Path, note_access, note_fill, note_move
from memsys.state import BANKS, COALESCING_ENTRIES, WAYS, L2Set, Port, ShireMemory
from memsys.transport.view import is_own, mark_stale, peek, write_below_l2
from noc.native.primitives import bits, compare_lines, copy, find_in_four, merge_line, prefetch
from noc.native.routines import inlined, routine, separate
from noc.native.structs import Words

PIECE = 16
DIRTY = 15  # a bit for each piece
PARTIAL = 16  # only the dirty pieces are there: the line is in the coalescing buffer
FLAGS = 255
NO_WAY = WAYS
TENSOR_STORE = Path.TENSOR_STORE | Act.WRITE | Act.TENSOR


@inlined
def oldest_way(stamps: Words) -> int:
    return min(min(stamps[0] * 4, stamps[1] * 4 + 1), min(stamps[2] * 4 + 2, stamps[3] * 4 + 3)) & 3


@inlined
def _set_of(memory: ShireMemory, line: int) -> L2Set:
    return memory.l2_sets[line >> 6 & memory.l2_set_mask]


@inlined
def _data(memory: ShireMemory, line: int, way: int) -> int:
    return memory.l2_data + ((line >> 6 & memory.l2_set_mask) * WAYS + way) * LINE


@inlined
def _use(memory: ShireMemory, ways: L2Set, way: int, flags: int) -> None:
    memory.l2_clock += FLAGS + 1
    ways.states[way] = memory.l2_clock | flags


@inlined
def count_uses(memory: ShireMemory) -> int:
    return memory.l2_clock // (FLAGS + 1)


@routine
def _bytes_of(pieces: int) -> int:
    mask = 0
    for piece in range(4):
        mask |= (pieces >> piece & 1) * 0xFFFF << 16 * piece
    return mask


@inlined
def _bank_entries(memory: ShireMemory, line: int) -> Words:
    return Words(memory.coalescing.pointer + (line >> 6 & BANKS - 1) * COALESCING_ENTRIES * 8)


@inlined
def _send_down(memory: ShireMemory, line: int, source: int, mask: int) -> None:
    note_move(memory, line, source, 0, mask)
    write_below_l2(memory, line, source, mask, True)


@inlined
def _read_back_from_home(memory: ShireMemory, line: int) -> None:
    """A seed may delay a tensor store, but not beyond a read of it."""
    if memory.is_seeded and not memory.writer_spins and not is_own(memory, line):
        mark_stale(memory, line)


@separate
def _push_partial(memory: ShireMemory, line: int, way: int) -> None:
    ways, entries = _set_of(memory, line), _bank_entries(memory, line)
    _send_down(memory, line, _data(memory, line, way), _bytes_of(ways.states[way]))
    _read_back_from_home(memory, line)
    ways.tags[way] = ways.states[way] = 0
    for entry in range(COALESCING_ENTRIES):
        if entries[entry] == line + 1:
            entries[entry] = 0


@separate
def _write_back(memory: ShireMemory, line: int, way: int) -> None:
    ways = _set_of(memory, line)
    if ways.states[way] & PARTIAL:
        _push_partial(memory, line, way)
    else:
        _send_down(memory, line, _data(memory, line, way), ALL_BYTES)
        ways.states[way] &= ~DIRTY


@inlined
def _make_room(memory: ShireMemory, line: int) -> int:
    ways = _set_of(memory, line)
    way = oldest_way(ways.states)
    if ways.states[way] & DIRTY:
        _write_back(memory, ways.tags[way] - 1, way)
    ways.tags[way] = line + 1
    return way


@inlined
def _whole_way(memory: ShireMemory, line: int) -> int:
    """Return the way that holds the line, or NO_WAY. A partial line is sent to its home first."""
    ways = _set_of(memory, line)
    way = find_in_four(ways.tags.pointer, line + 1)
    if way != NO_WAY and ways.states[way] & PARTIAL:
        _push_partial(memory, line, way)
        return NO_WAY
    return way


@inlined
def hit(memory: ShireMemory, line: int, dirty: int) -> int:
    """Use the line and return a pointer to it, if all of it is in the L2. Otherwise return 0."""
    ways = _set_of(memory, line)
    way = find_in_four(ways.tags.pointer, line + 1)
    if way == NO_WAY or ways.states[way] & PARTIAL:
        return 0
    _use(memory, ways, way, ways.states[way] & DIRTY | dirty)
    return _data(memory, line, way)


@routine
def find_line(memory: ShireMemory, line: int) -> int:
    """Return a pointer to the line, or 0. This does not count as a use."""
    way = find_in_four(_set_of(memory, line).tags.pointer, line + 1)
    return 0 if way == NO_WAY else _data(memory, line, way)


@inlined
def use_line(memory: ShireMemory, line: int, dirty: int) -> int:
    """Bring a line of DRAM into the L2 and return a pointer, or 0 if it must be fetched first."""
    ways, way = _set_of(memory, line), _whole_way(memory, line)
    if way != NO_WAY:
        _use(memory, ways, way, ways.states[way] & DIRTY | dirty)
        return _data(memory, line, way)
    source = peek(memory, line)
    if not source:
        return 0
    prefetch(source + 2 * LINE)  # turns are too short for the host's prefetcher to learn
    way = _make_room(memory, line)
    target = _data(memory, line, way)
    _use(memory, ways, way, dirty)
    copy(target, source, LINE)
    note_fill(memory, line, source, target)
    # A read of the new copy would stall until the host had fetched the line that it replaces.
    return target if dirty or memory.is_observed else source


@inlined
def read_line(memory: ShireMemory, line: int) -> int:
    """Return a pointer to a line for an L1 or the tensor unit, or 0. The L2 caches only DRAM."""
    return use_line(memory, line, 0) if is_dram(line) else peek(memory, line)


@routine
def write_line(memory: ShireMemory, line: int, source: int) -> None:
    """Take a line that an L1 writes back."""
    if not is_dram(line):
        _send_down(memory, line, source, ALL_BYTES)
        return
    way = _whole_way(memory, line)
    if way == NO_WAY:
        way = _make_room(memory, line)
        memory.changes += not memory.writer_spins
    else:
        memory.changes += compare_lines(_data(memory, line, way), source) != 0
    _use(memory, _set_of(memory, line), way, DIRTY)
    note_move(memory, line, source, _data(memory, line, way), ALL_BYTES)
    copy(_data(memory, line, way), source, LINE)


@routine
def flush_line(memory: ShireMemory, line: int, keeps_copy: bool) -> None:
    ways = _set_of(memory, line)
    way = find_in_four(ways.tags.pointer, line + 1)
    if way != NO_WAY:
        if ways.states[way] & DIRTY:
            _write_back(memory, line, way)
        if not keeps_copy:
            ways.tags[way] = ways.states[way] = 0


@routine
def _claim_entry(memory: ShireMemory, line: int) -> None:
    entries = _bank_entries(memory, line)
    entry = 0
    while entry < COALESCING_ENTRIES and entries[entry]:
        entry += 1
    if entry == COALESCING_ENTRIES:
        entry = bits(memory.next_displaced, 0, 5)
        memory.next_displaced += 1
        flush_line(memory, entries[entry] - 1, False)
    entries[entry] = line + 1


@routine
def coalesce(port: Port, place: int, row: int, nbytes: int) -> None:
    """Take one row of a tensor store, which is 1, 2 or 4 pieces of a line."""
    memory, line, offset = port.memory, place & -LINE, place & LINE - 1
    pieces, source = (1 << nbytes // PIECE) - 1 << offset // PIECE, row - offset
    ways = _set_of(memory, line)
    way = find_in_four(ways.tags.pointer, line + 1)
    if is_own(memory, line) or (way == NO_WAY and pieces == DIRTY):
        note_access(port, TENSOR_STORE, place, nbytes, 0, row)
        write_below_l2(memory, line, source, _bytes_of(pieces), True)
        _read_back_from_home(memory, line)
        return
    flags = ways.states[way] & FLAGS if way != NO_WAY else 0
    if not flags:
        _claim_entry(memory, line)
        flags = PARTIAL
    if way == NO_WAY:
        way = _make_room(memory, line)
    note_access(port, TENSOR_STORE, place, nbytes, _data(memory, line, way), row)
    merge_line(_data(memory, line, way), source, _bytes_of(pieces))
    _use(memory, ways, way, flags | pieces)
    if (flags | pieces) & DIRTY == DIRTY:
        flush_line(memory, line, False)


@routine
def drain_bank(memory: ShireMemory, bank: int) -> None:
    entries = _bank_entries(memory, bank * LINE)
    for entry in range(COALESCING_ENTRIES):
        if entries[entry]:
            flush_line(memory, entries[entry] - 1, False)


@routine
def flush_bank(memory: ShireMemory, bank: int, stride: int, keeps_copies: bool) -> None:
    """Write back every `stride`th set from `bank` on."""
    for index in range(bank, memory.l2_set_mask + 1, stride):
        tags = memory.l2_sets[index].tags
        if tags[0] | tags[1] | tags[2] | tags[3]:
            for way in range(WAYS):
                if tags[way]:
                    flush_line(memory, tags[way] - 1, keeps_copies)
