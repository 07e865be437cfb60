"""The time that a line takes through a shire's banks, and on an idle chip beyond them.

Times are the requester's own, and a line is a place divided by 64.
"""

from memsys.state import BANKS, WAYS
from memsys.timing.calendar import book
from memsys.timing.costs import CYCLE, over_mesh
from memsys.timing.records import UNAWAITED, Note, Queue, home_node, is_in_dram
from memsys.timing.requester import SIGNAL_SETS, Requester, ShireCache, extend_event, log, take_slot
from memsys.timing.tags import (
    DIRTY,
    HIT,
    NUMBER,
    SPARE_SHIFT,
    TagSet,
    clean,
    is_dirty,
    use,
    way_of,
)
from noc.native.primitives import bits
from noc.native.routines import inlined, routine, separate

# A hit this soon after a fill may yet have to wait for it, if the line came from DRAM.
JUST_FILLED = 64 * CYCLE


@inlined
def set_of(cache: ShireCache, line: int) -> TagSet:
    return cache.sets[line & cache.set_mask]


@inlined
def is_own_scratchpad(cache: ShireCache, line: int) -> bool:
    return not is_in_dram(line) and home_node(line) == cache.link.node


@inlined
def at_bank(me: Requester, line: int, time: int) -> int:
    return book(me.cache.banks[line & BANKS - 1], time + me.lag, me.cache.costs.bank) - me.lag


@inlined
def beyond_shire(cache: ShireCache, line: int) -> int:
    costs = cache.costs
    at_home = costs.l3 if is_in_dram(line) else costs.remote_scratchpad
    return at_home + over_mesh(costs, cache.link.node, home_node(line))


@routine
def date_scratchpad_line(cache: ShireCache, line: int, true_time: int) -> None:
    ways = cache.signals[line & SIGNAL_SETS - 1]
    use(ways, line)
    ways.times[0] = max(ways.times[0], true_time)
    cache.last_signal = max(cache.last_signal, true_time)


@separate
def _date_of(cache: ShireCache, line: int) -> int:
    ways = cache.signals[line & SIGNAL_SETS - 1]
    return ways.times[way_of(ways, line)] if way_of(ways, line) < WAYS else 0


@routine
def write_home(me: Requester, note: int, line: int, time: int, event: int) -> None:
    """A posted write. It holds a slot only while something beyond the shire is busy."""
    cache = me.cache
    done = time + cache.costs.l2 + beyond_shire(cache, line)
    slot = take_slot(me, Queue.WRITE, cache.costs.writes_in_flight)
    log(me, note, slot, event, line, time, time)
    extend_event(me, event, done)


@inlined
def _enter(me: Requester, line: int, time: int) -> bool:
    """Whether the L2 had the line."""
    victim = use(set_of(me.cache, line), line)
    if is_dirty(victim):
        write_home(me, Note.WRITE, victim & NUMBER, time, UNAWAITED)
    return victim == HIT


@inlined
def _read_hit(me: Requester, line: int, time: int) -> int:
    cache, ways, bank = me.cache, set_of(me.cache, line), line & BANKS - 1
    tag, costs = ways.tags[0], cache.costs
    if tag >> SPARE_SHIFT and cache.reads[bank] - (tag >> SPARE_SHIFT) < costs.read_buffer_lines:
        time = book(cache.banks[bank], time + me.lag, costs.bank >> 1) - me.lag
        return time + max(0, costs.l2 - costs.read_buffer_saves)
    cache.reads[bank] = bits(cache.reads[bank] + 1, 0, 31)
    ways.tags[0] = bits(tag, 0, SPARE_SHIFT) | cache.reads[bank] << SPARE_SHIFT
    return at_bank(me, line, time) + costs.l2


@inlined
def read(me: Requester, line: int, time: int, slot: int, event: int) -> int:
    """When a minion has the line."""
    cache, note = me.cache, Note.READ
    if is_own_scratchpad(cache, line):
        done = at_bank(me, line, time) + cache.costs.l2
        if cache.last_signal > done + me.lag:
            done = max(done, _date_of(cache, line) - me.lag)
        return done
    ways = set_of(cache, line)
    if is_in_dram(line) and _enter(me, line, time):
        done, since = _read_hit(me, line, time), ways.times[0] - me.lag
        if since + JUST_FILLED < done:
            return done
        if ways.tags[0] & DIRTY:
            return max(done, since)
        # Harts take turns, so the one that filled it may well have asked after this one.
        done, note = max(done, min(since, done + beyond_shire(cache, line))), Note.FOLLOW
        ways.times[0] = min(since, done) + me.lag
    else:
        done = at_bank(me, line, time) + cache.costs.l2 + beyond_shire(cache, line)
        if is_in_dram(line):
            ways.times[0] = done + me.lag
    log(me, note, slot, event, line, time, done)
    return done


@routine
def write(me: Requester, line: int, time: int, event: int) -> int:
    """When the shire cache has it. Readers can wait only for a write that is awaited itself."""
    cache, time = me.cache, at_bank(me, line, time)
    done, is_signal = time + cache.costs.l2, event != UNAWAITED
    if is_in_dram(line):
        _enter(me, line, time)
        ways = set_of(cache, line)
        ways.tags[0] = bits(ways.tags[0], 0, SPARE_SHIFT) | DIRTY
        ways.times[0] = max(ways.times[0], done + me.lag) if is_signal else 0
    elif not is_own_scratchpad(cache, line):
        write_home(me, Note.SIGNAL if is_signal else Note.WRITE, line, time, event)
    elif is_signal:
        date_scratchpad_line(cache, line, done + me.lag)
    return done


@routine
def push_out(me: Requester, line: int, time: int, keeps_copy: bool, event: int) -> None:
    """From the L2 to the L3."""
    if clean(set_of(me.cache, line), line, keeps_copy):
        write_home(me, Note.SIGNAL, line, time, event)
