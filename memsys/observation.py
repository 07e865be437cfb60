"""What a shire tells an observer. Being observed never changes a run.

It takes a census of how each line is used, and reports every access to, and every move of, the
lines that it is asked to watch.
"""

from enum import IntEnum

from memsys.addresses import ALL_BYTES, LINE, byte_mask, is_dram, line_bit
from memsys.census import Habits, Use, count_load, merge_use, sign_line, use_of
from memsys.ports import forget_hits, port_of, site_of
from memsys.state import HARTS_PER_SHIRE, TICKS, WAYS, Port, ShireMemory
from noc.messages import OBSERVER
from noc.native.containers import enter, extend, find
from noc.native.primitives import bits, copy, is_below, scramble
from noc.native.routines import inlined, routine, separate
from noc.native.structs import Struct, Words, size_of


class Path(IntEnum):
    """Where an access meets memory. The first three are also the levels of a line's copies."""

    L1 = 0
    L2 = 1
    HOME = 2
    TENSOR_STORE = 3


ROLE_SHIFT = 10


class Act(IntEnum):
    """An access is its path plus these."""

    READ = 1 << 2
    WRITE = 1 << 3
    ATOMIC = 1 << 4
    TENSOR = 1 << 5
    SWAP = 1 << 6
    ADD = 1 << 7
    FENCED = 1 << 8  # a write just after a fence or a wait, which is how data is handed on
    SHARED_L1 = 1 << 9  # both harts of the minion use one L1
    # The rest is the instruction's *role*, which is what the code does with the value read.
    FLAG = 1 << ROLE_SHIFT  # it waits for it, or asks only whether it is set
    POLL = 2 << ROLE_SHIFT  # in a waiting loop
    DECIDES = 4 << ROLE_SHIFT  # a branch or an address depends on it
    UNUSED = 8 << ROLE_SHIFT
    COPIED = 16 << ROLE_SHIFT  # it is only stored, perhaps with some bits changed
    KEPT = 32 << ROLE_SHIFT  # and only on the stack


ANY_HIT = Act.READ | Act.WRITE


class Observed(IntEnum):
    ACCESS = 0  # `detail` is the act, `copy` what it met; the line's bytes follow
    MOVE = 1  # from `copy` to `detail`
    ACQUIRE = 2  # an atomic has its answer
    CACHE_OP = 3  # issued, to the level `detail`; `mask` if it evicts, `copy` if the L1 is shared
    WAITED = 4  # for the event `detail`
    BARRIER = 5  # `detail` is the value written, `mask` the count found, `copy` whether it was last
    GAVE_CREDITS = 6  # to the minions `mask` of the shire `place`, through CREDINC `detail`
    TOOK_CREDIT = 7
    TENSOR = 8  # `copy` is the CSR, `detail` its value, `place` x31, `mask` the rows
    TRANSFER_STARTED = 9  # with the minion `place`; `detail` if it uses the shared ready bit
    TRANSFER_ENDED = 10
    COUNTED_CREDITS = 11
    COUNTED_ARRIVALS = 12  # at the barrier `detail` of the shire `place`
    SWEPT = 13  # the firmware may have emptied any cache of the shire `place`
    POLLING = 14  # the line `place`, or none, at another shire, once in `detail` instructions
    MISUSE = 15  # of the kind `detail`; `place` is a register, and `mask` an earlier pc
    ENDED = 16  # the hart's shire has, after `detail` L1 misses, and now empties its caches


CACHE_OPS, FENCE = 6, 15  # as the events of waits
LONG_SPIN = 4  # so many reads of a flag that give the same
LEAST_POLLS = 3  # a hart that waits makes so many before it is parked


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


@inlined
def _habits(port: Port) -> Habits:
    return port.memory.census.harts[port.index]


@inlined
def _hart_of(port: Port) -> int:
    return port.memory.index * HARTS_PER_SHIRE + port.index


@separate
def tell_aside(port: Port, sight: int, place: int, mask: int, which: int, detail: int) -> None:
    """Tell of something that orders nothing."""
    seen = _add(port.memory, sight, place, mask, 0)
    seen.hart, seen.pc = _hart_of(port), port.pc if port.memory.takes_census else site_of(port)
    seen.copy, seen.detail = which, detail


@inlined
def _begin_interval(port: Port) -> None:
    """The census must see the first use of each line after a fence, a wait or a signal."""
    if port.memory.takes_census:
        forget_hits(port)


@inlined
def _stop_polling(port: Port) -> None:
    habits = _habits(port)
    if habits.polls >= LEAST_POLLS:
        tell_aside(port, Observed.POLLING, 0, 0, 0, 0)
    habits.polled_line = habits.polls = 0


@separate
def _tell(port: Port, sight: int, place: int, mask: int, which: int, detail: int) -> None:
    is_wait = sight == Observed.WAITED
    is_fence = is_wait and detail == FENCE
    habits = _habits(port)
    if sight != Observed.TENSOR:
        _begin_interval(port)
        habits.has_fenced = is_wait
    # Who comes last to a barrier, and so gives the credits, is chance.
    if sight == Observed.GAVE_CREDITS:
        habits.signalled_at = port.pc
    elif is_wait or sight == Observed.BARRIER or sight == Observed.TOOK_CREDIT:
        habits.interval = scramble(scramble(habits.interval + port.pc) + detail)
    if sight == Observed.BARRIER or sight == Observed.TOOK_CREDIT:
        _stop_polling(port)
    port.owes_fence &= not is_fence
    # While it takes a census, the observer looks only for the misuse of units.
    is_credit = sight == Observed.GAVE_CREDITS or sight == Observed.TOOK_CREDIT
    only_orders = is_fence or is_credit or (is_wait and detail == CACHE_OPS)
    if not (only_orders and port.memory.takes_census):
        tell_aside(port, sight, place, mask, which, detail)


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


@routine
def tell_of_end(memory: ShireMemory) -> None:
    if memory.is_observed:
        misses = 0
        for index in range(HARTS_PER_SHIRE):
            misses += port_of(memory, index).l1_misses
        tell_aside(port_of(memory, 0), Observed.ENDED, 0, 0, 0, misses)


@inlined
def _event(port: Port, what: int) -> int:
    """Return a hash of something that the hart does now, for a line's signature."""
    when = _habits(port).interval + (_habits(port).signalled_at << 6 | port.index)
    return scramble(scramble(when) + (port.pc << 20 ^ what))


@routine
def tell_of_cache_op(port: Port, place: int, level: int, evicts: bool) -> None:
    if port.memory.takes_census:
        sign_line(port.memory.census, place >> 6, _event(port, level))
    elif is_watched(port.memory, place):
        tell_aside(port, Observed.CACHE_OP, place & -LINE, evicts, port.l1.is_shared, level)


@inlined
def tell_of_answer(port: Port, place: int) -> None:
    if port.memory.is_observed and is_watched(port.memory, place):
        tell_aside(port, Observed.ACQUIRE, place & -LINE, 0, 0, 0)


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
def is_update(act: int) -> bool:
    """Tell whether it is an atomic that changes a word. A swap with an unused result is not."""
    is_store = act & Act.SWAP and act & Act.UNUSED
    return bool(act & Act.ATOMIC and act & Act.WRITE and not is_store)


@inlined
def uses_unwritten(act: int, mask: int, unwritten: int) -> bool:
    """Tell whether a read needs such bytes. A copy may take some padding along."""
    if act & Act.KEPT or (act & Act.UNUSED and not is_update(act)):
        return False
    if act & (Act.COPIED | Act.ATOMIC | Act.TENSOR):
        return not mask & ~unwritten
    return mask & unwritten != 0


@inlined
def words_of(mask: int) -> int:
    """Return a bit for each 32-bit word that has one of these bytes."""
    mask = (mask | mask >> 1 | mask >> 2 | mask >> 3) & 0x1111_1111_1111_1111
    mask = (mask | mask >> 3) & 0x0303_0303_0303_0303
    mask = (mask | mask >> 6) & 0x000F_000F_000F_000F
    mask = (mask | mask >> 12) & 0x0000_00FF_0000_00FF
    return bits(mask | mask >> 24, 0, 16)


@inlined
def _count(port: Port, act: int, line: int, mask: int) -> int:
    memory, is_read = port.memory, act & Act.READ or is_update(act)
    is_load = act & (Act.READ | Act.FLAG) == Act.READ and (act & 3 == Path.L1 or act & Act.TENSOR)
    event = _event(port, act)
    if is_load and count_load(memory.census, line, port.index, act & Act.TENSOR != 0, event):
        return Act.READ
    total = use_of(memory.census, line, memory.index)
    use = _hart_of(port) | Use.TOUCHED | Use.FIRST_PATH << (act & 3)
    if act & Act.READ and not act & Act.UNUSED:
        use |= Use.READ | (Use.SHARED if act & Act.TENSOR else 0)
        if act & (Act.FLAG | Act.DECIDES):
            use |= words_of(mask) * (Use.FIRST_FLAG if act & Act.FLAG else Use.FIRST_HEARD)
    if is_read and uses_unwritten(act, mask, ~total.written):
        use |= Use.READ_UNWRITTEN
    if act & Act.WRITE:
        use |= Use.UPDATED | Use.MAY_SIGNAL if is_update(act) else Use.STORED
        use |= Use.MAY_SIGNAL if act & Act.FENCED else 0
    merge_use(total, use, mask if act & Act.WRITE else 0, scramble(event + mask))
    total.harts |= 1 << port.index
    # Until then every access counts, since a read may yet be of bytes that nobody has written.
    is_settled = total.written == ALL_BYTES or total.use & Use.READ_UNWRITTEN
    if not is_settled:
        return 0
    return ANY_HIT if act & Act.WRITE else Act.READ


@separate
def _note_atomic(port: Port, act: int, place: int) -> None:
    """An atomic may be a signal. Many that ask about one line can also starve the line's home."""
    habits, line = _habits(port), place & -LINE
    if habits.polled_line != line:
        _stop_polling(port)
    if act & 3 == Path.HOME and act & Act.POLL:
        habits.polled_line = line
        habits.polls += 1
        if habits.polls == LEAST_POLLS:
            tell_aside(port, Observed.POLLING, line, 0, 0, (port.clock - habits.polled_at) // TICKS)
        habits.polled_at = port.clock


@separate
def _note_access(port: Port, act: int, place: int, nbytes: int, met: int, data: int) -> int:
    memory, habits, mask = port.memory, _habits(port), byte_mask(place, nbytes)
    if act & 3 == Path.L2 and not is_dram(place):
        act += Path.HOME - Path.L2
    if is_below(port.pc - memory.code_start, memory.code_bytes):
        act |= memory.roles[port.pc - memory.code_start >> 1] << ROLE_SHIFT
    if act & Act.WRITE:
        act |= Act.FENCED if habits.has_fenced else 0
        port.owes_fence = True
    if act & 3 != Path.L1:
        habits.has_fenced = False
    if act & Act.ATOMIC:
        _note_atomic(port, act, place)
    if memory.takes_census:
        hits = _count(port, act, place >> 6, mask)
        if act & (Act.FLAG | Act.DECIDES) or act & (Act.ATOMIC | Act.FENCED) > Act.FENCED:
            habits.signalled_at = port.pc
            _begin_interval(port)
        return 0 if act & Act.FLAG else hits
    if not is_watched(memory, place):
        return ANY_HIT
    seen = _add(memory, Observed.ACCESS, place & -LINE, mask, LINE)
    seen.hart, seen.pc, seen.copy = _hart_of(port), site_of(port), _copy_at(memory, met)
    seen.detail = act | (Act.SHARED_L1 if port.l1.is_shared else 0)
    if data:
        copy(seen.pointer + OBSERVATION_BYTES + (place & LINE - 1), data, nbytes)
    return 0


@inlined
def note_access(port: Port, act: int, place: int, nbytes: int, met: int, data: int) -> int:
    """Note an access within one line. `met` points into the copy used, and `data` to the bytes.

    Of the atomics, only a swap has bytes. The result has Act.READ, and Act.WRITE, if the L1's next
    hits of that kind on the line need no note.
    """
    return _note_access(port, act, place, nbytes, met, data) if port.memory.is_observed else ANY_HIT
