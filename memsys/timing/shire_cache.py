"""The time that a line takes through a shire's banks, and on an idle chip beyond them.

Times are the requester's own, and a line is a place divided by 64.
"""

from memsys.state import BANKS
from memsys.timing.banks import (
    book_bank,
    book_far_line,
    book_read,
    book_sub_bank,
    book_write,
    judge_read_buffers,
)
from memsys.timing.calendar import PAGE_BITS
from memsys.timing.costs import CYCLE, over_mesh
from memsys.timing.records import (
    UNAWAITED,
    LineQueue,
    Spent,
    Trip,
    holds_hart,
    home_node,
    is_in_dram,
    is_sampled,
)
from memsys.timing.requester import (
    SET_GROUPS,
    SIGNAL_SETS,
    Requester,
    ShireCache,
    extend_event,
    log,
    log_into,
    take_slot,
)
from memsys.timing.tags import (
    DIRTY,
    MISSING,
    STAMP_SHIFT,
    TagSet,
    clean,
    enter,
    oldest,
    replace,
    stamp,
    way_of,
)
from noc.native.primitives import lowest_bit
from noc.native.routines import inlined, routine, separate

# A hit this soon after a fill may yet have to wait for it, if the line came from DRAM.
JUST_FILLED = 64 * CYCLE
SHORT_QUEUE, LONG_QUEUE = 3 * CYCLE, 128 * CYCLE
STEEP_LAG, LONGEST_FILL = 64 * CYCLE, 16384 * CYCLE
IS_A_BOUND = 1  # the low bit of a fill's time
ENOUGH_READS, SKIPPED_PASSES = 1024, 7


@inlined
def set_of(cache: ShireCache, line: int) -> TagSet:
    return cache.sets[line & cache.set_mask]


@inlined
def take_used_group(cache: ShireCache) -> int:
    """Return the first of a group of sets that have had lines, and forget it. Else MISSING."""
    for word in range(SET_GROUPS // 64):
        if cache.used_sets[word]:
            group = 64 * word + lowest_bit(cache.used_sets[word])
            cache.used_sets[word] &= cache.used_sets[word] - 1
            return group
    return MISSING


@inlined
def is_own_scratchpad(cache: ShireCache, line: int) -> bool:
    return not is_in_dram(line) and home_node(line) == cache.link.node


@inlined
def occupy_bank(me: Requester, line: int, time: int, cost: int) -> int:
    return book_bank(me.cache.banks, line, time + me.lag, cost) - me.lag


@inlined
def at_bank(me: Requester, line: int, time: int) -> int:
    return occupy_bank(me, line, time, me.cache.costs.bank)


@inlined
def beyond_shire(cache: ShireCache, line: int) -> int:
    costs = cache.costs
    at_home = costs.l3 if is_in_dram(line) else costs.remote_scratchpad
    return at_home + over_mesh(costs, cache.link.node, home_node(line))


@inlined
def leave_shire(me: Requester, line: int, time: int, extra: int) -> int:
    """When its bank has room for another line in flight, which takes `extra` more than a read."""
    cache = me.cache
    latency = cache.costs.l2 + beyond_shire(cache, line) + extra
    return book_far_line(cache.banks, cache.costs, line, time + me.lag, latency) - me.lag


@inlined
def plan_banks(cache: ShireCache, floor: int, may_skip: bool) -> None:
    """Before a pass."""
    if cache.skips_banks:
        cache.banks.counted_from = floor
    elif cache.bank_reads >= ENOUGH_READS:
        judge_read_buffers(cache.banks, cache.costs, floor)
        cache.mean_bank_wait = cache.bank_waits // cache.bank_reads
        cache.skips_banks = (SKIPPED_PASSES + 1) * (cache.mean_bank_wait <= SHORT_QUEUE)
        cache.bank_reads = cache.bank_waits = 0
    cache.skips_banks = max(0, cache.skips_banks - 1) * may_skip


@routine
def date_scratchpad_line(cache: ShireCache, line: int, true_time: int) -> None:
    ways = cache.signals[line & SIGNAL_SETS - 1]
    way = enter(ways, line, true_time >> PAGE_BITS)
    ways.times[way] = max(ways.times[way], true_time)
    cache.last_signal = max(cache.last_signal, true_time)


@separate
def _date_of(cache: ShireCache, line: int) -> int:
    ways = cache.signals[line & SIGNAL_SETS - 1]
    return ways.times[way_of(ways, line)] if way_of(ways, line) != MISSING else 0


@routine
def write_home(me: Requester, trip: int, line: int, time: int, event: int) -> int:
    """When a posted write sets out. It holds a slot only while the chip beyond is busy."""
    cache, time = me.cache, leave_shire(me, line, time, me.cache.costs.far_write)
    done = time + cache.costs.l2 + beyond_shire(cache, line)
    slot = take_slot(me, LineQueue.WRITE, cache.costs.writes_in_flight)
    log(me, trip, slot, event, line, time, time)
    extend_event(me, event, done)
    return time


@inlined
def _use(cache: ShireCache, line: int, way: int, is_read_hit: bool) -> None:
    """Only a read that hits puts its line in the read buffer. Its stamp is then odd."""
    cache.uses[line & BANKS - 1] += 1
    stamp(set_of(cache, line), way, 2 * cache.uses[line & BANKS - 1] + is_read_hit)


@inlined
def _make_room(me: Requester, line: int, time: int) -> int:
    way, group = oldest(set_of(me.cache, line)), line & me.cache.set_mask & SET_GROUPS - 1
    me.cache.used_sets[group >> 6] |= 1 << (group & 63)
    victim = replace(set_of(me.cache, line), way, line)
    if victim != MISSING:
        write_home(me, Trip.WRITE, victim, time, UNAWAITED)
    return way


@inlined
def _count_wait(cache: ShireCache, time: int, start: int) -> int:
    cache.bank_reads += 1
    cache.bank_waits += start - time
    return start


@inlined
def _read_bank(me: Requester, line: int, time: int) -> int:
    cache = me.cache
    if cache.skips_banks:
        return time + cache.mean_bank_wait
    start = book_read(cache.banks, cache.costs, line, time + me.lag) - me.lag
    return _count_wait(cache, time, start)


@inlined
def _read_hit(me: Requester, line: int, way: int, time: int) -> int:
    """Harts take turns, so each of this one's reads stands for one of every rival too."""
    cache, costs = me.cache, me.cache.costs
    used = set_of(cache, line).tags[way] >> STAMP_SHIFT
    age = cache.uses[line & BANKS - 1] - (used >> 1)
    if used & 1 and (age + 1) * cache.rivals <= costs.read_buffer_lines:
        return time + max(0, costs.l2 - costs.read_buffer_saves)
    _use(cache, line, way, True)
    return _read_bank(me, line, time) + costs.l2


@inlined
def _after_writer(me: Requester, done: int, written: int) -> int:
    """A hart that has had to wait lets the writer go on before it acts on what it read."""
    if written > done:
        me.deadline, me.cache.last_meeting = min(me.deadline, written), written + me.lag
        me.trip_cause = Spent.BARRIER
    return max(done, written)


@separate
def _follow(me: Requester, line: int, way: int, time: int, done: int, slot: int, event: int) -> int:
    ways = set_of(me.cache, line)
    since = ways.times[way] - me.lag
    if ways.tags[way] & DIRTY:
        return _after_writer(me, done, since)
    has_left = me.left_shire >> event & 1
    if not ways.times[way] & IS_A_BOUND:
        # Harts take turns, so the one that filled it may well have asked after this one.
        done = max(done, min(since, done + beyond_shire(me.cache, line)))
        ways.times[way] = min(since, done) + me.lag & ~IS_A_BOUND
        has_left |= since + JUST_FILLED >= done
    else:
        me.cache.blind_follows += 1
    if not me.is_calm or ways.times[way] & IS_A_BOUND:
        # Only the weave knows for sure which hart was first, and when the line came.
        log_into(me, way + 1, Trip.FOLLOW, slot, event, line, time, done)
    me.left_shire = me.left_shire & ~(1 << event) | has_left << event
    return done


@inlined
def _miss_at_bank(me: Requester, line: int, time: int, slot: int) -> int:
    cache = me.cache
    if cache.skips_banks:
        return time + cache.mean_bank_wait
    if is_in_dram(line):
        start = book_sub_bank(cache.banks, line, time + me.lag, cache.costs.sub_bank_miss) - me.lag
    else:
        start = at_bank(me, line, time)
    start = max(start, leave_shire(me, line, time, 0))
    if start - time > LONG_QUEUE and not holds_hart(slot):
        cache.last_meeting = time + me.lag
    return _count_wait(cache, time, start)


@inlined
def _time_of_fill(me: Requester, done: int) -> int:
    """A hart in long queues cannot guess the true time, and gives the latest that it may be."""
    if me.lag_per_record < STEEP_LAG:
        return done + me.lag & ~IS_A_BOUND
    unknown = 2 * (me.logged - me.woven) * me.lag_per_record
    return done + me.lag + unknown + LONGEST_FILL | IS_A_BOUND


@separate
def _read_beyond(me: Requester, line: int, time: int, slot: int, event: int) -> int:
    cache = me.cache
    done = _miss_at_bank(me, line, time, slot) + cache.costs.l2 + beyond_shire(cache, line)
    way = MISSING
    if is_in_dram(line):
        way = _make_room(me, line, time)
        _use(cache, line, way, False)
        set_of(cache, line).times[way] = _time_of_fill(me, done)
    cache.far_reads += 1
    me.left_shire |= 1 << event
    if not me.is_calm or is_sampled(line):
        log_into(me, way + 1, Trip.READ + me.is_calm, slot, event, line, time, done)
    return done


@inlined
def read(me: Requester, line: int, time: int, slot: int, event: int) -> int:
    """When a minion has the line."""
    cache = me.cache
    if is_own_scratchpad(cache, line):
        done = _read_bank(me, line, time) + cache.costs.l2
        if cache.last_signal > done + me.lag:
            done = _after_writer(me, done, _date_of(cache, line) - me.lag)
        return done
    way = way_of(set_of(cache, line), line)
    if way == MISSING:
        return _read_beyond(me, line, time, slot, event)
    done = _read_hit(me, line, way, time)
    if set_of(cache, line).times[way] + JUST_FILLED + cache.doubt < done + me.lag:
        return done
    return _follow(me, line, way, time, done, slot, event)


@routine
def write(me: Requester, line: int, time: int, event: int) -> int:
    """When the shire cache has it. Readers can wait only for a write that is awaited itself."""
    cache = me.cache
    time = book_write(cache.banks, cache.costs, line, time + me.lag) - me.lag
    done, is_signal = time + cache.costs.l2, event != UNAWAITED
    if is_in_dram(line):
        ways = set_of(cache, line)
        way = way_of(ways, line)
        if way == MISSING:
            way = _make_room(me, line, time)
        _use(cache, line, way, False)
        ways.tags[way] |= DIRTY
        ways.times[way] = max(ways.times[way], done + me.lag) if is_signal else 0
    elif not is_own_scratchpad(cache, line):
        write_home(me, Trip.SIGNAL if is_signal else Trip.WRITE, line, time, event)
    elif is_signal:
        date_scratchpad_line(cache, line, done + me.lag)
    return done


@routine
def push_out(me: Requester, line: int, time: int, keeps_copy: bool, event: int) -> None:
    """From the L2 to the L3."""
    if clean(set_of(me.cache, line), line, keeps_copy):
        write_home(me, Trip.SIGNAL, line, time, event)
