"""A shire's L2, with the coalescing buffer. Nothing here waits."""

from memsys.addresses import ALL_BYTES, LINE, is_dram
from memsys.cache.l2_sets import (
    DIRTY,
    NO_WAY,
    OLDEST,
    PARTIAL,
    SETS_IN_A_GROUP,
    SLOTS,
    bytes_of,
    find_any,
    find_whole,
    free_slot,
    group_count,
    line_in,
    replace_oldest,
    set_at,
    set_of,
    slot_data,
    to_back,
    use,
    used_sets,
)
from memsys.observation import Act, Path, is_watched, note_access, note_fill, note_move
from memsys.state import BANKS, COALESCING_ENTRIES, WAYS, Port, ShireMemory
from memsys.storage.store import in_image
from memsys.transport.view import is_as_in_image, is_own, mark_stale, peek, write_below_l2
from noc.native.primitives import (
    bits,
    compare_lines,
    copy,
    fill,
    is_below,
    known_pointer,
    lowest_bit,
    merge_line,
    prefetch,
)
from noc.native.routines import inlined, routine, separate
from noc.native.structs import WORD, Words

PIECE = 16
EVERY_SET, SETS_OF_A_BANK = -1, 0x1111_1111_1111_1111
TENSOR_STORE = Path.TENSOR_STORE | Act.WRITE | Act.TENSOR


@routine
def _mask_of(pieces: int) -> int:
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
def _write_back(memory: ShireMemory, word: int) -> None:
    """Send a dirty line to its home. The caller must then clean its way, or empty it."""
    line = line_in(word)
    if not word & PARTIAL:
        _send_down(memory, line, slot_data(memory, line, word), ALL_BYTES)
        return
    _send_down(memory, line, slot_data(memory, line, word), _mask_of(word))
    _read_back_from_home(memory, line)
    entries = _bank_entries(memory, line)
    for entry in range(COALESCING_ENTRIES):
        if entries[entry] == line + 1:
            entries[entry] = 0


@routine
def flush_line(memory: ShireMemory, line: int, keeps_copy: bool) -> None:
    ways = set_of(memory, line)
    way = find_any(ways, line)
    if way != NO_WAY:
        word = ways[way]
        if word & DIRTY:
            _write_back(memory, word)
        if keeps_copy and not word & PARTIAL:
            ways[way] = word & ~DIRTY
        else:
            to_back(ways.pointer, way, 0)


@inlined
def _push_if_partial(memory: ShireMemory, line: int) -> None:
    """For a line that is not in the L2 as a whole."""
    if memory.has_coalesced:
        flush_line(memory, line, False)


@inlined
def _make_room(memory: ShireMemory, ways: Words) -> None:
    if ways[OLDEST] & DIRTY:
        _write_back(memory, ways[OLDEST])


@inlined
def _with_slot(memory: ShireMemory, line: int, ways: Words, way: int) -> int:
    """Return the way's word, with a slot that has the line's bytes."""
    word = ways[way]
    if not word & SLOTS:
        word |= free_slot(ways, way)
        copy(slot_data(memory, line, word), in_image(memory.home.image, line), LINE)
    return word


@inlined
def hit(memory: ShireMemory, line: int, dirty: int) -> int:
    """Use the line and return a pointer to it, if all of it is in the L2. Otherwise return 0."""
    ways = set_of(memory, line)
    way = find_whole(ways, line)
    if way == NO_WAY:
        return 0
    word = _with_slot(memory, line, ways, way) | dirty if dirty else ways[way]
    source = bytes_of(memory, line, word)
    use(memory, ways, way, word)
    return known_pointer(source)


@inlined
def _take_from_image(memory: ShireMemory, line: int) -> int:
    source = in_image(memory.home.image, line)
    prefetch(source + 2 * LINE)  # turns are too short for the host's prefetcher to learn
    replace_oldest(memory, line, 0)
    return known_pointer(source)


@inlined
def try_to_bring_in(memory: ShireMemory, line: int) -> int:
    """Do what `bring_in` does for an unwatched line, if that takes no call. Else return 0."""
    if memory.has_coalesced and find_any(set_of(memory, line), line) != NO_WAY:
        return 0
    if set_of(memory, line)[OLDEST] & DIRTY or not is_as_in_image(memory, line):
        return 0
    return _take_from_image(memory, line)


@separate
def bring_in(memory: ShireMemory, line: int, dirty: int) -> int:
    """Fill a line of DRAM that the L2 lacks and return a pointer, or 0 if it must be fetched."""
    _push_if_partial(memory, line)
    ways, source = set_of(memory, line), peek(memory, line)
    if not source:
        return 0
    _make_room(memory, ways)
    # The checker tells copies apart by where they lie.
    needs_copy = dirty or (memory.is_observed and is_watched(memory, line))
    if not needs_copy and is_as_in_image(memory, line):
        return _take_from_image(memory, line)
    slot = free_slot(ways, OLDEST)
    target = slot_data(memory, line, slot)
    replace_oldest(memory, line, slot | dirty)
    copy(target, source, LINE)
    note_fill(memory, line, source, target)
    # A read of the new copy would stall until the host had fetched the line that it replaces.
    return target if needs_copy else source


@inlined
def use_line(memory: ShireMemory, line: int, dirty: int) -> int:
    """Return a pointer to a line of DRAM in the L2, or 0 if it must be fetched first."""
    source = hit(memory, line, dirty)
    if not source and not dirty and not (memory.is_observed and is_watched(memory, line)):
        source = try_to_bring_in(memory, line)
    return source if source else bring_in(memory, line, dirty)


@inlined
def read_line(memory: ShireMemory, line: int) -> int:
    """Return a pointer to a line for an L1 or the tensor unit, or 0. The L2 caches only DRAM."""
    return use_line(memory, line, 0) if is_dram(line) else peek(memory, line)


@routine
def find_line(memory: ShireMemory, line: int) -> int:
    """Return a pointer to the line, or 0. This does not count as a use."""
    ways = set_of(memory, line)
    way = find_any(ways, line)
    return 0 if way == NO_WAY else bytes_of(memory, line, ways[way])


@routine
def write_line(memory: ShireMemory, line: int, source: int) -> None:
    """Take a line that an L1 writes back."""
    if not is_dram(line):
        _send_down(memory, line, source, ALL_BYTES)
        return
    ways = set_of(memory, line)
    way = find_whole(ways, line)
    if way == NO_WAY:
        _push_if_partial(memory, line)
        _make_room(memory, ways)
        memory.changes += not memory.writer_spins
        word = free_slot(ways, OLDEST)
        replace_oldest(memory, line, word | DIRTY)
    else:
        word = ways[way]
        memory.changes += compare_lines(bytes_of(memory, line, word), source) != 0
        word |= 0 if word & SLOTS else free_slot(ways, way)
        use(memory, ways, way, word | DIRTY)
    note_move(memory, line, source, slot_data(memory, line, word), ALL_BYTES)
    copy(slot_data(memory, line, word), source, LINE)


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
    entries[entry], memory.has_coalesced = line + 1, True


@routine
def coalesce(port: Port, place: int, row: int, nbytes: int) -> None:
    """Take one row of a tensor store, which is 1, 2 or 4 pieces of a line."""
    memory, line, offset = port.memory, place & -LINE, place & LINE - 1
    pieces, source = (1 << nbytes // PIECE) - 1 << offset // PIECE, row - offset
    ways = set_of(memory, line)
    way = find_any(ways, line)
    if is_own(memory, line) or (way == NO_WAY and pieces == DIRTY):
        note_access(port, TENSOR_STORE, place, nbytes, 0, row)
        write_below_l2(memory, line, source, _mask_of(pieces), True)
        _read_back_from_home(memory, line)
        return
    partial = 0 if way != NO_WAY and ways[way] & DIRTY else PARTIAL
    if partial:
        _claim_entry(memory, line)
        way = find_any(ways, line)
    if way == NO_WAY:
        _make_room(memory, ways)
        word = free_slot(ways, OLDEST) | PARTIAL | pieces
        replace_oldest(memory, line, word)
    else:
        word = _with_slot(memory, line, ways, way) | partial | pieces
        use(memory, ways, way, word)
    note_access(port, TENSOR_STORE, place, nbytes, slot_data(memory, line, word), row)
    merge_line(slot_data(memory, line, word), source, _mask_of(pieces))
    if word & DIRTY == DIRTY:
        flush_line(memory, line, False)


@routine
def drain_bank(memory: ShireMemory, bank: int) -> None:
    entries = _bank_entries(memory, bank * LINE)
    for entry in range(COALESCING_ENTRIES):
        if entries[entry]:
            flush_line(memory, entries[entry] - 1, False)


@routine
def flush_bank(memory: ShireMemory, bank: int, stride: int, keeps_copies: bool) -> None:
    """Write back every `stride`th set from `bank` on. The stride is 1 or the number of banks."""
    for group in range(group_count(memory)):
        sets = used_sets(memory, group) & (EVERY_SET if stride == 1 else SETS_OF_A_BANK << bank)
        while sets:
            ways = set_at(memory, group * SETS_IN_A_GROUP + lowest_bit(sets))
            sets &= sets - 1
            for way in range(OLDEST, -1, -1):
                if ways[way]:
                    flush_line(memory, line_in(ways[way]), keeps_copies)


@routine
def empty_l2(memory: ShireMemory, dead_place: int, dead_bytes: int) -> None:
    """Write back the dirty lines, except those in a span that is dead, and drop all."""
    for group in range(group_count(memory)):
        sets = used_sets(memory, group)
        fill(memory.is_set_used.pointer + group * SETS_IN_A_GROUP, 0, SETS_IN_A_GROUP)
        while sets:
            ways = set_at(memory, group * SETS_IN_A_GROUP + lowest_bit(sets))
            sets &= sets - 1
            if (ways[0] | ways[1] | ways[2] | ways[3]) & DIRTY:
                for way in range(WAYS):
                    is_dead = is_below(line_in(ways[way]) - dead_place, dead_bytes)
                    if ways[way] & DIRTY and not is_dead:
                        _write_back(memory, ways[way])
            fill(ways.pointer, 0, WAYS * WORD)


@routine
def detach_from_image(memory: ShireMemory) -> None:
    """Copy the lines that lie in the image, which is about to change."""
    for group in range(group_count(memory)):
        sets = used_sets(memory, group)
        while sets:
            ways = set_at(memory, group * SETS_IN_A_GROUP + lowest_bit(sets))
            sets &= sets - 1
            for way in range(WAYS):
                if ways[way]:
                    ways[way] = _with_slot(memory, line_in(ways[way]), ways, way)
