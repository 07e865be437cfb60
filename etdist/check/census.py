"""Adds up the shires' censuses, and finds the lines that can hold a race."""

from collections import defaultdict
from collections.abc import Sequence
from typing import Annotated

import numpy as np
from numpy.typing import NDArray

from etdist.check.blanks import blanks_of
from etdist.check.line_sets import covered_by
from etdist.jobs.recording import Recording
from etdist.jobs.regions import END, StackArea, edges_of
from memsys.addresses import DRAM_PLACE, LINE, place_of
from memsys.census import (
    ANY_WRITE,
    HART_BITS,
    HARTS,
    LEAF_BYTES,
    PACKED_BYTES,
    USE_BYTES,
    Entry,
    LineUse,
    PackedCensus,
    Use,
    harts_of_loads,
    merge_use,
    use_of_loads,
)
from memsys.observation import Path
from noc.native.containers import (
    LEAF,
    ByteBuffer,
    Table,
    clear_table,
    contents,
    enter,
    extend,
    find,
    length,
    open_table,
    push,
    release,
)
from noc.native.primitives import bits, count_bits, lowest_bit, scramble
from noc.native.routines import inlined, routine
from noc.native.structs import INLINE, WORD, Counts, Struct, Words, dtype_of, pointer_to, size_of

Census = NDArray[np.uint8]  # a shire's `PackedCensus`

PATHS = 15 * Use.FIRST_PATH
SHIRE_BITS = HART_BITS & -HARTS


class SuspectRun(Struct):
    """Neighbouring lines that were used in the same way. The first fields are a `Suspect`."""

    place: int
    flags: int
    heard: int
    outside: int
    blank: int
    stack_owner: int
    count: int
    signature: int
    weight: int  # about how many harts use each line


SUSPECT_FIELDS = 6
SUSPECT_RUN, RUN_BYTES = dtype_of(SuspectRun), size_of(SuspectRun)


class Totals(Struct):
    uses: Annotated[Table, INLINE]
    picked: Annotated[ByteBuffer, INLINE]
    # At each of these sorted places, being inside flips.
    edges: Words
    edge_count: int
    blanks: Words
    blank_count: int
    # A `regions.StackArea`, with places for its addresses.
    stacks_start: int
    stacks_end: int
    stacks_top: int
    stack_bytes: int
    kernel_start: int
    kernel_end: int


# Opening a table for all of memory takes longer than a short launch, so they are used again.
_spare_totals = defaultdict[int, list[NDArray[np.uint8]]](list)


@inlined
def _flips_up_to(flips: Words, count: int, place: int) -> int:
    low, high = 0, count
    while low < high:
        middle = low + high >> 1
        if flips[middle] <= place:
            low = middle + 1
        else:
            high = middle
    return low


@inlined
def _stack_owner(totals: Totals, place: int) -> int:
    is_stack = totals.stacks_start <= place < totals.stacks_end
    return (totals.stacks_top - 1 - place) // totals.stack_bytes if is_stack else -1


@inlined
def _may_race(use: int) -> bool:
    """Writes that go round the caches can share a line, as long as each byte has one writer."""
    if not use & ANY_WRITE or count_bits(use & PATHS) > 1:
        return use & ANY_WRITE != 0
    is_one_l2 = use & (Use.FIRST_PATH << Path.L2) and not use & Use.SHARED_BY_SHIRES
    if is_one_l2 or use & (Use.FIRST_PATH << Path.HOME):
        is_rewritten = use & Use.OVERWRITTEN and use & Use.STORED
        return bool(use & Use.SHARED and (use & Use.READ or is_rewritten))
    return use & Use.SHARED != 0


@inlined
def _add(totals: Totals, line: int, use: int, written: int, signature: int, harts: int) -> None:
    total = LineUse(enter(totals.uses, line))
    merge_use(total, use, written, scramble(signature))
    total.harts += count_bits(harts)


@inlined
def _use_in(census: PackedCensus, number: int) -> LineUse:
    return LineUse(census.pointer + PACKED_BYTES + number * USE_BYTES)


@inlined
def _leaf_numbers(census: PackedCensus) -> Words:
    return Words(_use_in(census, census.use_count).pointer)


@inlined
def _entries_in(census: PackedCensus, leaf: int) -> Counts:
    return Counts(_leaf_numbers(census).pointer + census.leaf_count * WORD + leaf * LEAF_BYTES)


@inlined
def _is_private(totals: Totals, use: LineUse) -> bool:
    """Tell whether it is a hart's use of its own stack, with nothing amiss."""
    is_amiss = use.use & (Use.SHARED | Use.READ_UNWRITTEN) or count_bits(use.use & PATHS) > 1
    return not is_amiss and _stack_owner(totals, use.line * LINE) == use.use & HART_BITS


@routine
def _add_uses(totals: Totals, census: PackedCensus) -> None:
    for number in range(census.use_count):
        use = _use_in(census, number)
        if not _is_private(totals, use):
            signature = use.signature + census.signature
            _add(totals, use.line, use.use, use.written, signature, use.harts)


@routine
def _add_loads(totals: Totals, census: PackedCensus) -> None:
    """Loads matter only where someone writes, or where there is nothing to read."""
    numbers = _leaf_numbers(census)
    for leaf in range(census.leaf_count):
        first = numbers[leaf] * LEAF
        entries = _entries_in(census, leaf)
        edge = _flips_up_to(totals.edges, totals.edge_count, first * LINE)
        blank = _flips_up_to(totals.blanks, totals.blank_count, first * LINE)
        end = min(totals.edges[edge], totals.blanks[blank])
        if edge & ~blank & 1 and end >= (first + LEAF) * LINE and not find(totals.uses, first):
            continue
        for n in range(LEAF):
            if 0 < entries[n] < Entry.HAS_USE:
                while totals.edges[edge] < (first + n + 1) * LINE:
                    edge += 1
                while totals.blanks[blank] <= (first + n) * LINE:
                    blank += 1
                total = LineUse(find(totals.uses, first + n))
                is_whole = edge & ~blank & 1 and totals.blanks[blank] >= (first + n + 1) * LINE
                if not is_whole or (total.pointer and total.use):
                    use, harts = use_of_loads(entries[n], census.shire), harts_of_loads(entries[n])
                    _add(totals, first + n, use, 0, entries[n] + census.signature, harts)


@inlined
def _bytes_of(words: int) -> int:
    mask = 0
    for word in range(16 if words else 0):
        mask |= (words >> word & 1) * 15 << 4 * word
    return mask


@inlined
def _blank_bytes(totals: Totals, line: int) -> int:
    flip = _flips_up_to(totals.blanks, totals.blank_count, line)
    mask = -(flip & 1)
    while totals.blanks[flip] < line + LINE:
        mask ^= -1 << totals.blanks[flip] - line
        flip += 1
    return mask


@inlined
def _pick(totals: Totals, place: int, total: LineUse) -> None:
    use, owner = total.use, _stack_owner(totals, place)
    edge = _flips_up_to(totals.edges, totals.edge_count, place)
    inside = min(totals.edges[edge] - place, LINE) if edge & 1 else 0
    blank = _blank_bytes(totals, place)
    # A hart that is alone in a stack is not its owner, whose uses were left out.
    is_intruded = owner >= 0 and (use & Use.SHARED or owner != use & HART_BITS)
    if not (inside < LINE or is_intruded or _may_race(use) or (blank and use & Use.READ_UNWRITTEN)):
        return
    flags = _bytes_of(bits(use // Use.FIRST_FLAG, 0, 16))
    heard = _bytes_of(use // Use.FIRST_HEARD if use & Use.MAY_SIGNAL else 0)
    outside = -1 << inside if inside < LINE else 0
    # Kernels keep their flags and counters in new buffers, for the zeros.
    is_buffer = place >= DRAM_PLACE and not totals.kernel_start <= place < totals.kernel_end
    blank &= ~flags if is_buffer and owner < 0 else -1
    signature = scramble(total.signature + (use & ~SHIRE_BITS)) + outside + 2 * blank
    signature = scramble(signature + (4 * (owner - (use & SHIRE_BITS)) if owner >= 0 else 0))
    run = SuspectRun(totals.picked.data.pointer + totals.picked.used - RUN_BYTES)
    is_next = totals.picked.used and run.place + run.count * LINE == place
    if is_next and run.signature == signature and run.stack_owner == owner:
        run.count += 1
        return
    run = SuspectRun(extend(totals.picked, RUN_BYTES))
    run.place, run.flags, run.heard, run.outside, run.blank = place, flags, heard, outside, blank
    run.stack_owner, run.count, run.signature = owner, 1, signature
    run.weight = total.harts


@routine
def _find_suspects(totals: Totals, lines: int, censuses: Words, count: int) -> None:
    if not totals.uses.entry_bytes:
        open_table(totals.uses, lines, USE_BYTES)
    for n in range(count):
        _add_uses(totals, PackedCensus(censuses[n]))
    for n in range(count):
        _add_loads(totals, PackedCensus(censuses[n]))
    for leaf in range(length(totals.uses.present)):
        first = totals.uses.present.data[leaf] * LEAF
        for line in range(first, first + LEAF):
            total = LineUse(find(totals.uses, line))
            if total.use:
                _pick(totals, line * LINE, total)
    clear_table(totals.uses)


@routine
def _list_written(totals: Totals, census: PackedCensus) -> None:
    """Add the start and the end of each run of blank bytes that the shire has written."""
    picked = totals.picked
    for number in range(census.use_count):
        use = _use_in(census, number)
        # After such a read, the census does not see every store.
        mask = -1 if use.written and use.use & Use.READ_UNWRITTEN else use.written
        mask &= _blank_bytes(totals, use.line * LINE) if mask else 0
        while mask:
            carried = mask + (mask & -mask)
            start = use.line * LINE + lowest_bit(mask)
            end = use.line * LINE + (lowest_bit(carried) if carried else LINE)
            mask &= carried
            if picked.used and picked.data[length(picked) - 1] == start:
                picked.used -= WORD
            else:
                push(picked, start)
            push(picked, end)


def blanks_written(censuses: Sequence[Census], blanks: NDArray[np.int64]) -> NDArray[np.int64]:
    """Return those of a set of bytes that a launch has written."""
    memory, blanks = np.zeros(size_of(Totals), np.uint8), np.append(blanks, END)
    totals = Totals(pointer_to(memory))
    totals.blanks, totals.blank_count = Words(pointer_to(blanks)), len(blanks)
    for census in censuses:
        _list_written(totals, PackedCensus(pointer_to(census)))
    if not totals.picked.used:
        return blanks[:0]
    written = covered_by(*contents(totals.picked).view(np.int64).reshape(-1, 2).T)
    release(totals.picked)
    return written


def plain_suspects(places: NDArray[np.int64]) -> NDArray[np.int64]:
    """Rows that are each an `observer.Suspect`, for lines of which nothing else is known."""
    rows = np.zeros((len(places), SUSPECT_FIELDS), np.int64)
    rows[:, 0], rows[:, -1] = places, -1
    return rows


def find_suspects(censuses: Sequence[Census], recording: Recording) -> NDArray[np.void]:
    """Return `SuspectRun`s."""
    lines = (DRAM_PLACE + recording.job.config.dram_bytes) // LINE
    try:
        memory = _spare_totals[lines].pop()
    except IndexError:
        memory = np.zeros(size_of(Totals), np.uint8)
    totals, stacks = Totals(pointer_to(memory)), StackArea.of(recording.job)
    edges, blanks = edges_of(recording.jobs), blanks_of(recording)
    totals.edges, totals.edge_count = Words(pointer_to(edges)), len(edges)
    totals.blanks, totals.blank_count = Words(pointer_to(blanks)), len(blanks)
    totals.stacks_start, totals.stacks_end, totals.stacks_top = map(place_of, stacks[:3])
    totals.stack_bytes, totals.kernel_start = stacks.each, place_of(recording.job.kernel.start)
    totals.kernel_end = totals.kernel_start + recording.job.kernel.elf.size
    listed = CensusList(censuses)
    _find_suspects(totals, lines, listed.words, len(censuses))
    runs = contents(totals.picked).view(SUSPECT_RUN).copy()
    release(totals.picked)
    _spare_totals[lines].append(memory)
    return runs


def pattern_of(censuses: Sequence[Census], suspects: NDArray[np.void]) -> int:
    """Hash how the harts synchronised and used the suspects, wherever in memory those lie."""
    harts = tuple(PackedCensus(pointer_to(each)).signature for each in censuses)
    return hash((harts, int((suspects["signature"] * suspects["count"]).sum())))


@routine
def _uses_any(censuses: Words, count: int, first: int, end: int) -> bool:
    for n in range(count):
        census = PackedCensus(censuses[n])
        numbers = _leaf_numbers(census)
        for leaf in range(census.leaf_count):
            start = numbers[leaf] * LEAF
            entries = _entries_in(census, leaf)
            for line in range(max(first, start), min(end, start + LEAF)):
                if entries[line - start]:
                    return True
    return False


class CensusList:
    """The censuses of one launch, as routines take them."""

    def __init__(self, censuses: Sequence[Census]) -> None:
        self._censuses = censuses
        self._pointers = np.array([pointer_to(each) for each in censuses], np.int64)
        self.words = Words(pointer_to(self._pointers))

    def uses_any(self, first: int, end: int) -> bool:
        """Tell whether the launch used a line with a number in that range."""
        return bool(_uses_any(self.words, len(self._pointers), first, end))


def lines_used(censuses: Sequence[Census]) -> tuple[NDArray[np.int64], NDArray[np.int64]]:
    """Return the sorted numbers of the lines, and for each the `Use` bits of all shires."""
    numbers, uses = [], []
    for census in censuses:
        packed = PackedCensus(pointer_to(census))
        ends = np.cumsum([PACKED_BYTES, packed.use_count * USE_BYTES, packed.leaf_count * WORD])
        _, own, leaves, entries = np.split(census, ends)
        loads = np.flatnonzero(entries.view(np.int32) > 0)
        numbers += [leaves.view(np.int64)[loads // LEAF] * LEAF + loads % LEAF]
        uses += [np.full(len(loads), Use.READ | Use.FIRST_PATH)]
        numbers += [own.view(dtype_of(LineUse))["line"]]
        uses += [own.view(dtype_of(LineUse))["use"]]
    lines, rows = np.unique(np.concatenate(numbers), return_inverse=True)
    totals = np.zeros(len(lines), np.int64)
    np.bitwise_or.at(totals, rows, np.concatenate(uses))
    return lines, totals
