"""What a shire tells an observer. Being observed never changes a run.

It takes a census of how each line is used, and reports every access to, and every move of, the
lines that it is asked to watch.
"""

from enum import IntEnum

from memsys.addresses import ALL_BYTES, LINE, byte_mask, is_dram, line_bit
from memsys.ports import site_of
from memsys.state import HARTS_PER_SHIRE, WAYS, Port, ShireMemory
from noc.messages import OBSERVER
from noc.native.containers import enter, extend, find
from noc.native.primitives import bits, copy, is_below
from noc.native.routines import inlined, routine, separate
from noc.native.structs import Counts, Struct, Words, size_of


class Path(IntEnum):
    """Where an access meets memory. The first three are also the levels of a line's copies."""

    L1 = 0
    L2 = 1
    HOME = 2
    TENSOR_STORE = 3


class Act(IntEnum):
    """An access is its path plus these."""

    READ = 4
    WRITE = 8
    ATOMIC = 16
    TENSOR = 32


class Use(IntEnum):
    """A census entry: the first hart to touch the line, in 11 bits, and these."""

    TOUCHED = 1 << 11
    SHARED = 1 << 12
    READ = 1 << 13
    READ_FIRST = 1 << 14
    WRITTEN = 1 << 15
    WRITTEN_ATOMICALLY = 1 << 16
    FIRST_PATH = 1 << 17  # a bit for each path
    FIRST_POLLED = 1 << 21  # a bit for each 8 bytes that a waiting loop reads


HART_BITS = Use.TOUCHED - 1


class Observed(IntEnum):
    ACCESS = 0  # `detail` is the act, `copy` what it met; the line's bytes follow
    MOVE = 1  # from `copy` to `detail`
    ACQUIRE = 2  # an atomic has its answer
    CACHE_OP = 3  # issued, to the level `detail`; `copy` is what a load would meet
    WAITED = 4  # for the event `detail`
    BARRIER = 5  # `detail` is the value written, `mask` the count found, `copy` whether it was last
    GAVE_CREDITS = 6  # to the minions `mask` of the shire `place`, through CREDINC `detail`
    TOOK_CREDIT = 7
    TENSOR = 8  # `copy` is the CSR, `detail` its value, `place` x31, `mask` the rows
    TRANSFER_STARTED = 9  # with the minion `place`; `detail` if it uses the shared ready bit
    TRANSFER_ENDED = 10
    COUNTED_CREDITS = 11
    COUNTED_ARRIVALS = 12  # at the barrier `detail` of the shire `place`
    ENDED = 13  # the hart's shire has, and now empties its caches


FENCE = 15  # as the event of a wait
LONG_SPIN = 4  # so many reads of a flag that give the same


class Observation(Struct):
    sight: int
    hart: int
    pc: int  # a site, which stands for the callers too
    place: int
    mask: int
    copy: int  # a number for the slot that holds it, times 4, plus its level
    detail: int


OBSERVATION_BYTES = size_of(Observation)
COPY_BITS = 18  # for the slots of a shire


@inlined
def is_watched(memory: ShireMemory, place: int) -> bool:
    entry = find(memory.watched, place >> 12)
    return entry != 0 and Words(entry)[0] & line_bit(place) != 0


@routine
def watch_lines(memory: ShireMemory, places: Words, count: int) -> None:
    for n in range(count):
        Words(enter(memory.watched, places[n] >> 12))[0] |= line_bit(places[n])


@inlined
def _add(memory: ShireMemory, sight: int, place: int, mask: int, nbytes: int) -> Observation:
    # Not counted in `outbox_bytes`, which would end the step sooner.
    memory.link.addressed |= 1 << OBSERVER
    seen = Observation(extend(memory.link.outbox[OBSERVER], OBSERVATION_BYTES + nbytes))
    seen.sight, seen.place, seen.mask = sight, place, mask
    return seen


@separate
def _tell(port: Port, sight: int, place: int, mask: int, which: int, detail: int) -> None:
    seen = _add(port.memory, sight, place, mask, 0)
    seen.hart, seen.pc = port.memory.index * HARTS_PER_SHIRE + port.index, site_of(port)
    seen.copy, seen.detail = which, detail
    port.owes_fence &= sight != Observed.WAITED or detail != FENCE


@inlined
def tell(port: Port, sight: int, place: int, mask: int, which: int, detail: int) -> None:
    if port.memory.is_observed:
        _tell(port, sight, place, mask, which, detail)


@inlined
def _copy_at(memory: ShireMemory, pointer: int) -> int:
    """Anything outside the shire's caches stands for a home."""
    offset = pointer - memory.body
    end = memory.l2_data + (memory.l2_set_mask + 1) * WAYS * LINE
    if not is_below(offset, end - memory.body):
        return Path.HOME
    return (memory.index << COPY_BITS | offset >> 6) << 2 | (pointer >= memory.l2_data)


@inlined
def tell_about_line(port: Port, sight: int, place: int, met: int, detail: int) -> None:
    """`met` points into a copy of the line. 0 will do for the home."""
    if port.memory.is_observed and is_watched(port.memory, place):
        _tell(port, sight, place & -LINE, 0, _copy_at(port.memory, met), detail)


@separate
def _note_move(memory: ShireMemory, line: int, source: int, target: int, mask: int) -> None:
    seen = _add(memory, Observed.MOVE, line, mask, 0)
    seen.copy, seen.detail = _copy_at(memory, source), _copy_at(memory, target)


@inlined
def note_move(memory: ShireMemory, line: int, source: int, target: int, mask: int) -> None:
    """Both are pointers. 0 will do for the home."""
    if memory.is_observed and is_watched(memory, line):
        _note_move(memory, line, source, target, mask)


@inlined
def note_fill(memory: ShireMemory, line: int, source: int, target: int) -> None:
    note_move(memory, line, source, target, ALL_BYTES)


@inlined
def _count(port: Port, act: int, place: int, nbytes: int) -> None:
    memory, hart = port.memory, port.memory.index * HARTS_PER_SHIRE + port.index
    entry = Counts(enter(memory.census, place >> 6))
    use = entry[0]
    if not use:
        use = hart | Use.TOUCHED | (Use.READ_FIRST if act & Act.READ else 0)
    use |= Use.FIRST_PATH << (act & 3) | (Use.SHARED if use & HART_BITS != hart else 0)
    if act & Act.READ:
        offset = port.pc - memory.code_start
        is_poll = is_below(offset, memory.code_bytes) and memory.is_poll[offset]
        use |= Use.READ
        if is_poll:
            first, last = bits(place, 3, 3), bits(place + nbytes - 1, 3, 3)
            use |= ((2 << last) - (1 << first)) * Use.FIRST_POLLED
    if act & Act.WRITE:
        use |= Use.WRITTEN_ATOMICALLY if act & Act.ATOMIC else Use.WRITTEN
    entry[0] = use


@separate
def _note_access(port: Port, act: int, place: int, nbytes: int, met: int, data: int) -> None:
    memory = port.memory
    if act & 3 == Path.L2 and not is_dram(place):
        act += Path.HOME - Path.L2
    if memory.takes_census:
        _count(port, act, place, nbytes)
    elif is_watched(memory, place):
        seen = _add(memory, Observed.ACCESS, place & -LINE, byte_mask(place, nbytes), LINE)
        seen.hart, seen.pc = memory.index * HARTS_PER_SHIRE + port.index, site_of(port)
        seen.copy, seen.detail = _copy_at(memory, met), act
        port.owes_fence |= act & Act.WRITE != 0
        if data:
            copy(seen.pointer + OBSERVATION_BYTES + (place & LINE - 1), data, nbytes)


@inlined
def note_access(port: Port, act: int, place: int, nbytes: int, met: int, data: int) -> None:
    """Within one line. `met` points into the copy used, `data` to the bytes; an atomic has none."""
    if port.memory.is_observed:
        _note_access(port, act, place, nbytes, met, data)
