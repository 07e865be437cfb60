"""A shire's notes of how its harts use each line. They show which lines can hold a race.

A line that is only loaded, as most are, takes one 32-bit *entry*. Any other has a `LineUse`, and
its entry is the number of that. Both have a *signature*, which is a sum of hashes of all that was
done to the line. Lines with one signature were used in the same way, perhaps by different shires.
"""

from enum import IntEnum
from typing import Annotated

from noc.native.containers import (
    LEAF,
    ByteBuffer,
    Table,
    clear_table,
    close_table,
    copy_leaves,
    enter,
    extend,
    find,
    length,
    open_table,
    release,
)
from noc.native.primitives import bits, copy, scramble
from noc.native.routines import inlined, routine
from noc.native.structs import INLINE, WORD, Counts, Struct, StructArray, size_of

HARTS = 64


class Use(IntEnum):
    """How a line was used: the first hart to touch it, in 11 bits, and these."""

    TOUCHED = 1 << 11
    SHARED = 1 << 12
    SHARED_BY_SHIRES = 1 << 13
    READ = 1 << 14
    READ_UNWRITTEN = 1 << 15  # bytes that the shire had not written
    STORED = 1 << 16
    UPDATED = 1 << 17  # by an atomic that is more than a store
    OVERWRITTEN = 1 << 18  # bytes that were written already, after a second hart came
    MAY_SIGNAL = 1 << 19  # an update, or a store just after a fence
    FIRST_PATH = 1 << 20  # a bit for each path
    FIRST_FLAG = 1 << 24  # a bit for each word that is read as a flag
    FIRST_HEARD = 1 << 40  # and for each whose value decides something


HART_BITS = Use.TOUCHED - 1
ANY_WRITE = Use.STORED | Use.UPDATED


class Entry(IntEnum):
    """An entry has the first reader's number within the shire, in 6 bits, and these."""

    LOADED = 1 << 6
    SHARED = 1 << 7
    TENSOR = 1 << 8
    SIGNATURE = 1 << 9
    HAS_USE = 1 << 31


class LineUse(Struct):
    line: int  # its number
    use: int
    written: int  # a mask of bytes
    signature: int
    harts: int  # a mask of those in the shire that may have used it; in a total, their number


class Habits(Struct):
    """What a hart has been doing."""

    interval: int  # a hash of its fences, waits and barriers so far
    signalled_at: int  # the pc of its last use of what may be a signal
    has_fenced: int  # since its last access that went round the L1
    polled_line: int
    polls: int  # of that line, in a row
    polled_at: int  # its clock


class Census(Struct):
    entries: Annotated[Table, INLINE]
    uses: Annotated[ByteBuffer, INLINE]
    harts: Annotated[StructArray[Habits], HARTS]


class PackedCensus(Struct):
    """Is followed by the uses, the numbers of the leaves of entries, and those leaves."""

    shire: int
    signature: int  # of how its harts synchronised
    use_count: int
    leaf_count: int


USE_BYTES, PACKED_BYTES = size_of(LineUse), size_of(PackedCensus)
LEAF_BYTES = 4 * LEAF


@routine
def open_census(census: Census, lines: int) -> None:
    open_table(census.entries, lines, 4)


@routine
def clear_census(census: Census) -> None:
    clear_table(census.entries)
    release(census.uses)
    for hart in range(HARTS):
        habits = census.harts[hart]
        habits.interval = habits.signalled_at = habits.has_fenced = 0
        habits.polled_line = habits.polls = 0


@routine
def close_census(census: Census) -> None:
    close_table(census.entries)
    release(census.uses)


@inlined
def merge_use(total: LineUse, use: int, written: int, signature: int) -> None:
    known = total.use
    if known:
        distance = (known ^ use) & HART_BITS
        use &= ~HART_BITS
        use |= (Use.SHARED if distance else 0) | (Use.SHARED_BY_SHIRES if distance >> 6 else 0)
        if total.written & written and (known | use) & Use.SHARED:
            use |= Use.OVERWRITTEN
    total.use = known | use
    total.written |= written
    total.signature += signature


@inlined
def use_of_loads(entry: int, shire: int) -> int:
    use = shire * HARTS + bits(entry, 0, 6) | Use.TOUCHED | Use.READ | Use.READ_UNWRITTEN
    # A tensor load must wait even for its own hart's writes, so it counts as another hart.
    return use | Use.FIRST_PATH | (Use.SHARED if entry & (Entry.SHARED | Entry.TENSOR) else 0)


@inlined
def harts_of_loads(entry: int) -> int:
    return -1 if entry & Entry.SHARED else 1 << bits(entry, 0, 6)


@inlined
def _use_at(census: Census, entry: int) -> LineUse:
    return LineUse(census.uses.data.pointer + (entry - Entry.HAS_USE) * USE_BYTES)


@inlined
def _signed(entry: int, event: int) -> int:
    return entry + (event & -Entry.SIGNATURE) & Entry.HAS_USE - 1


@inlined
def count_load(census: Census, line: int, hart: int, is_tensor: bool, event: int) -> bool:
    """Note a load by the L1 or the tensor unit. Return False if the line needs more than that."""
    cell = Counts(enter(census.entries, line))
    entry = cell[0] if cell[0] else hart | Entry.LOADED
    if entry & Entry.HAS_USE:
        return False
    entry |= (Entry.SHARED if bits(entry, 0, 6) != hart else 0) | is_tensor * Entry.TENSOR
    cell[0] = _signed(entry, event)
    return True


@inlined
def use_of(census: Census, line: int, shire: int) -> LineUse:
    """Return the line's use, which lasts until another line gets one."""
    cell = Counts(enter(census.entries, line))
    entry = cell[0]
    if entry & Entry.HAS_USE:
        return _use_at(census, entry)
    cell[0] = Entry.HAS_USE + census.uses.used // USE_BYTES
    use = LineUse(extend(census.uses, USE_BYTES))
    use.line, use.written, use.signature = line, 0, entry
    use.use = use_of_loads(entry, shire) if entry else 0
    use.harts = harts_of_loads(entry) if entry else 0
    return use


@routine
def sign_line(census: Census, line: int, event: int) -> None:
    """Note something that matters only if the shire has used the line."""
    cell = Counts(find(census.entries, line))
    if cell.pointer and cell[0] & Entry.HAS_USE:
        _use_at(census, cell[0]).signature += event
    elif cell.pointer and cell[0]:
        cell[0] = _signed(cell[0], event)


@routine
def packed_bytes(census: Census) -> int:
    return PACKED_BYTES + census.uses.used + length(census.entries.present) * (WORD + LEAF_BYTES)


@routine
def pack_census(census: Census, shire: int, packed: PackedCensus) -> None:
    """Move it into `packed_bytes` of memory."""
    present, numbers = census.entries.present, packed.pointer + PACKED_BYTES + census.uses.used
    packed.shire, packed.leaf_count = shire, length(present)
    packed.use_count, packed.signature = census.uses.used // USE_BYTES, 0
    for hart in range(HARTS):
        packed.signature += scramble(census.harts[hart].interval + hart)
    copy(packed.pointer + PACKED_BYTES, census.uses.data.pointer, census.uses.used)
    copy(numbers, present.data.pointer, present.used)
    copy_leaves(census.entries, numbers + present.used)
    clear_census(census)
