"""The time of loads, stores and atomics. Each routine returns when its result can be used."""

from enum import IntEnum

from memsys.access import Scope
from memsys.addresses import LINE, locate
from memsys.atomics import read_word
from memsys.cache.l1 import MISSING, find_slot, first_slot
from memsys.ports import give_way
from memsys.state import LANES, WAYS
from memsys.timing.costs import CYCLE, NEVER
from memsys.timing.records import (
    FENCE,
    RESULT,
    SLOTS_EACH,
    UNAWAITED,
    LineQueue,
    Spent,
    Trip,
)
from memsys.timing.requester import (
    Requester,
    await_event,
    charge,
    extend_event,
    has_left_shire,
    log,
    stall,
)
from memsys.timing.shire_cache import (
    at_bank,
    beyond_shire,
    is_own_scratchpad,
    occupy_bank,
    read,
    write,
)
from noc.native.primitives import is_below
from noc.native.routines import inlined, routine, separate
from shires.state import HartState
from shires.timing.flags import before_flag, fetch_afresh, note_look
from shires.timing.pollers import await_pollers
from shires.timing.state import (
    PASSING_WAY,
    REPLAY_ENTRIES,
    Timer,
    note_in_flight,
    settle_time,
    timer_of,
)

BYPASS_SLOT = LineQueue.BYPASS * SLOTS_EACH
BANK_BYTES = 8  # one pass through the L1 reaches four banks this wide, in one line
ALIAS_BITS = 0x7FE0  # all that the replay queue compares of two addresses


class AccessKind(IntEnum):
    """The odd kinds are posted: the hart does not wait. The last three are in `Trip`'s order."""

    LOAD = 0
    STORE = 1
    ATOMIC = 2
    POSTED_ATOMIC = 3


@inlined
def line_of(hart: HartState, address: int) -> int:
    """Return the number of an address's line, which is negative if there is no such memory."""
    return locate(hart.port.memory.geometry, hart.port.memory.index, address) >> 6


@inlined
def _count_trip(me: Requester, slot: int) -> None:
    me.trips, me.trip_slot, me.trip_cause = me.trips + 1, slot, Spent.L1_MISS


@inlined
def _charge_trip(me: Requester, done: int, event: int) -> None:
    if has_left_shire(me, event) and me.trip_cause == Spent.L1_MISS:
        me.trip_cause = Spent.L3
    me.slot_causes[me.trip_slot] = me.trip_cause
    charge(me, done, me.trip_cause)


@inlined
def _watch_alias(timer: Timer, way: int) -> None:
    """Make translated code tell of hits in a line that looks like the waiting store's."""
    if not (timer.lines[way] ^ timer.waiting_store) & ALIAS_BITS & -LINE:
        timer.quiet_from[way] = max(timer.quiet_from[way], timer.store_done)


@inlined
def _enter_line(timer: Timer, way: int, address: int, arrival: int) -> None:
    timer.lines[way], timer.arrivals[way], timer.quiet_from[way] = address, arrival, arrival
    _watch_alias(timer, way)


@inlined
def fill_l1(
    hart: HartState, way: int, address: int, line: int, time: int, slot: int, event: int
) -> int:
    timer = timer_of(hart)
    me, costs = timer.me, timer.me.cache.costs
    done = read(me, line, time, slot, event)
    if timer.dirty[way]:
        write(me, line_of(hart, timer.lines[way]), time, UNAWAITED)
    me.slots[slot] = done + costs.miss_handler
    done += costs.l1_fill + (me.index & 1) * costs.second_hart
    _enter_line(timer, way, address & -LINE, done)
    timer.dirty[way] = False
    return done


@inlined
def _take_handler(timer: Timer) -> int:
    """A miss that finds the sibling holding half of the handlers stays within the other half.

    An access round the L1 holds one too. If that leaves none, the miss takes over its slot.
    """
    me, crowded = timer.me, timer.crowded + timer.crowding
    count, timer.crowded = me.cache.costs.misses_in_flight, crowded & CYCLE - 1
    usable = max(1, count >> 1) if crowded >= CYCLE else count
    usable -= me.slots[BYPASS_SLOT] > me.now
    if not usable:
        return BYPASS_SLOT
    turn = me.next_slots[LineQueue.MISS] + 1
    turn -= usable * ((turn == usable) | (turn == count))
    me.next_slots[LineQueue.MISS] = turn
    return LineQueue.MISS * SLOTS_EACH + turn


@inlined
def _displace(timer: Timer, way: int, until: int) -> None:
    timer.displaced[way] = timer.lines[way] * (timer.arrivals[way] <= timer.me.now)
    timer.displaced_at[way] = until


@separate
def _is_still_there(hart: HartState, way: int, address: int) -> bool:
    """The run has had to fetch this line again, but a card may not have.

    A miss pushes nothing out until it has a handler. Later accesses go ahead of it meanwhile, and
    their hits make it choose another victim.
    """
    timer, first = timer_of(hart), first_slot(hart.port.l1, address)
    for other in range(first, first + WAYS):
        is_spared = timer.displaced[other] == address and timer.displaced_at[other] > timer.me.now
        # A later lane of the same gather may have pushed it out, too.
        if is_spared or timer.lines[other] == address:
            arrival = timer.me.now if is_spared else timer.arrivals[other]
            _displace(timer, way, timer.displaced_at[other] * is_spared)
            _enter_line(timer, way, address, arrival)
            return True
    return False


@inlined
def _await_replay_entry(timer: Timer) -> None:
    me, free = timer.me, timer.replay_queue[timer.replays & REPLAY_ENTRIES - 1]
    if free > me.now:
        stall(me, free, me.trip_cause)
        # If one line held the whole queue, the next takes its handler. The weave then orders them.
        me.next_slots[LineQueue.MISS] -= free == me.events[FENCE]


@inlined
def _miss(hart: HartState, way: int, address: int, use: int) -> None:
    timer = timer_of(hart)
    line = line_of(hart, address) if way == PASSING_WAY else hart.port.l1.places[way] >> 6
    await_pollers(hart, line)
    if line == timer.evicted_line:
        fetch_afresh(hart, line)
    me, slot, event = timer.me, _take_handler(timer), FENCE if use else RESULT
    start = max(me.now, me.slots[slot])
    timer.last_start = max(timer.last_start, start)
    timer.miss_start, timer.cause_ahead = start, me.slot_causes[slot]
    _count_trip(me, slot)
    _displace(timer, way, start)
    done = fill_l1(hart, way, address, line, start, slot, event)
    timer.missing += me.slots[slot] - start
    extend_event(me, FENCE, done)
    _charge_trip(me, done, event)


@inlined
def _through_l1(hart: HartState, way: int, address: int, use: int, is_lane: bool) -> int:
    """An access whose line has yet to come waits in the replay queue, while the hart goes on."""
    timer = timer_of(hart)
    is_miss = timer.lines[way] != address & -LINE
    if is_miss or timer.arrivals[way] > timer.me.now:
        _await_replay_entry(timer)
        may_be_there = is_lane or timer.last_start > timer.me.now
        if is_miss and not (may_be_there and _is_still_there(hart, way, address & -LINE)):
            _miss(hart, way, address, use)
        if timer.arrivals[way] > timer.me.now:
            timer.replay_queue[timer.replays & REPLAY_ENTRIES - 1] = timer.arrivals[way]
            timer.replays += 1
    timer.dirty[way] |= use
    return timer.arrivals[way]


@separate
def _in_any_way(hart: HartState, address: int, use: int, is_lane: bool) -> int:
    way = find_slot(hart.port.l1, address)
    if way == MISSING and not is_lane:
        return 0  # a system register, or lanes that the mask leaves out
    return _through_l1(hart, PASSING_WAY if way == MISSING else way, address, use, is_lane)


@inlined
def _in_two_passes(timer: Timer, done: int, use: int) -> int:
    """The second pass takes a slot too. A store's holds up the accesses behind it."""
    me, costs = timer.me, timer.me.cache.costs
    done = max(done, me.now + costs.l1) + costs.second_pass
    me.now += timer.pace + use * costs.second_pass
    timer.slots += 1
    return done


@inlined
def _sibling_turn(timer: Timer, wait: int, share: int) -> int:
    """Return what the sibling adds to a wait in the replay queue, whose entries they share."""
    extra = wait * share // CYCLE
    timer.missing += extra
    return extra


@inlined
def _stall_with_sibling(timer: Timer, until: int) -> None:
    me = timer.me
    stall(me, until + _sibling_turn(timer, until - me.now, timer.rivalry), me.trip_cause)


@inlined
def _after_aliased_store(hart: HartState, address: int, use: int, done: int) -> int:
    """An access waits behind a store in the replay queue if their addresses look the same."""
    timer = timer_of(hart)
    if not (address ^ timer.waiting_store) & ALIAS_BITS:
        done = max(done, timer.store_done)
    if use and done > timer.me.now:
        timer.waiting_store, timer.store_done = address, done
        first = first_slot(hart.port.l1, address)
        for way in range(first, first + WAYS):
            _watch_alias(timer, way)
    return done


@separate
def time_plain(hart: HartState, address: int, size: int, use: int, hint: int) -> int:
    """Time a load or store that has just happened, and so has its place in the L1 already."""
    timer, crosses_line = timer_of(hart), (address & LINE - 1) + size > LINE
    takes_two = crosses_line or (address & BANK_BYTES - 1) + size > 4 * BANK_BYTES
    if takes_two and not use and timer.store_done > timer.me.now:
        # It looks like any address to the replay queue, and so waits for the sibling's stores too.
        _stall_with_sibling(timer, timer.store_done)
    if is_below(address - hart.port.l1.lines[hint >> 3], LINE - size + 1):
        done = _through_l1(hart, hint >> 3, address, use, False)
    else:
        done = _in_any_way(hart, address, use, False)
        if crosses_line:
            done = max(done, _in_any_way(hart, address + size - 1, use, False))
    done = _after_aliased_store(hart, address, use, done)
    return _in_two_passes(timer, done, use) if takes_two else done


@routine
def take_bypass(me: Requester) -> int:
    """Wait for the one slot through which accesses go round the L1."""
    stall(me, me.slots[BYPASS_SLOT], me.slot_causes[BYPASS_SLOT])
    _count_trip(me, BYPASS_SLOT)
    return me.now


@routine
def end_bypass(me: Requester, done: int) -> int:
    me.slots[BYPASS_SLOT] = done
    extend_event(me, FENCE, done)
    return done


@inlined
def _merge(me: Requester, line: int, time: int, use: int) -> int:
    """Charge a bank for changing part of a line, on top of the plain read and write."""
    costs = me.cache.costs
    in_all = costs.bank_merge if use == AccessKind.STORE else costs.bank_atomic
    plain = costs.bank * (1 + (use == AccessKind.ATOMIC))
    return occupy_bank(me, line, time, max(0, in_all - plain))


@routine
def time_bypass(hart: HartState, scope: int, address: int, use: int) -> int:
    """Time a local or global access. Call this ahead of the access, which others may see."""
    timer, line = timer_of(hart), line_of(hart, address)
    me, costs = timer.me, timer.me.cache.costs
    if line < 0:
        return me.now
    is_near, is_posted = scope == Scope.LOCAL or is_own_scratchpad(me.cache, line), use & 1
    if is_posted or (use and not hart.shire.pollers >> me.index & 1):
        before_flag(hart, line)
    if not is_posted:
        note_look(hart, line)
    if is_near:
        await_pollers(hart, line)
    time = take_bypass(me)
    if use == AccessKind.ATOMIC:
        # What it returns depends on who was first, so it waits for the harts that are behind.
        settle_time(hart)
        timer.must_be_first = not is_near
        # The order in a long queue of pollers matters little, and costs a round for each of them.
        timer.leeway = (me.lag - timer.atomic_lag) * (line == timer.atomic_line) >> 3
        timer.atomic_line, timer.atomic_lag = line, me.lag
        if not is_near or time >= timer.me.deadline:
            give_way(hart.port)
    event = FENCE if is_posted else RESULT
    extra = costs.atomic * (use >= AccessKind.ATOMIC)
    if is_near and is_posted:
        done = write(me, line, _merge(me, line, time, use), FENCE)
    elif is_near:
        done = read(me, line, time, BYPASS_SLOT, event)
        if use == AccessKind.ATOMIC:
            done = write(me, line, _merge(me, line, done - costs.l2, use), FENCE)
    else:
        done = at_bank(me, line, time) + costs.l2 + beyond_shire(me.cache, line)
        trip = Trip.GLOBAL_STORE + use - AccessKind.STORE if use else Trip.READ
        log(me, trip, BYPASS_SLOT, event, line, time, done + costs.bypass + extra)
    if use and not is_near:
        note_in_flight(hart)
    done += costs.bypass + extra
    timer.missing += done - time
    _charge_trip(me, done, event)
    return end_bypass(me, done)


@inlined
def _locked_out(me: Requester, scope: int, use: int) -> int:
    """Return the part of a cycle in which the sibling's lanes round the L1 keep this hart's out.

    A hart whose next gather is waiting keeps all of the replay queue, until the mesh or other harts
    at the banks change the length of a trip. Stores never overlap.
    """
    if use:
        return CYCLE
    is_steady = scope == Scope.LOCAL and me.slots[BYPASS_SLOT] > me.now
    return max(3 * CYCLE // 8, min(CYCLE, 2 * CYCLE // me.cache.rivals) * is_steady)


@inlined
def _lane_address(hart: HartState, base: int, lane: int) -> int:
    return base + read_word(hart.offsets.pointer + 4 * lane, 4)


@inlined
def _lanes_through_l1(hart: HartState, base: int, mask: int, use: int) -> int:
    timer, first, done, previous = timer_of(hart), NEVER, 0, MISSING
    for lane in range(LANES):
        address = _lane_address(hart, base, lane)
        if mask >> lane & 1 and address & -LINE != previous:
            arrival, previous = _in_any_way(hart, address, use, True), address & -LINE
            first, done = min(first, arrival), max(done, arrival)
    # If every lane waits for a line, the replay queue is full.
    if mask == (1 << LANES) - 1 and timer.me.now < first < NEVER:
        _stall_with_sibling(timer, first)
    return done


@inlined
def _lanes_round_l1(hart: HartState, scope: int, base: int, mask: int, use: int) -> int:
    timer, done = timer_of(hart), 0
    me, costs = timer.me, timer.me.cache.costs
    share = timer.rivalry * _locked_out(me, scope, use) // CYCLE
    # Both harts queue at the banks, so a wait there is not theirs twice.
    longest = costs.l2 + costs.bypass if scope == Scope.LOCAL else NEVER
    for lane in range(LANES):
        if mask >> lane & 1:
            done = time_bypass(hart, scope, _lane_address(hart, base, lane), use)
            done = end_bypass(me, done + _sibling_turn(timer, min(done - me.now, longest), share))
    return done


@routine
def time_lanes(hart: HartState, scope: int, base: int, mask: int, use: int) -> int:
    """Time a gather, a scatter or a packed atomic, whose offsets are in `hart.offsets`."""
    if scope == Scope.PLAIN:
        return _lanes_through_l1(hart, base, mask, use)
    return _lanes_round_l1(hart, scope, base, mask, use)


@routine
def time_fence(hart: HartState) -> None:
    me = timer_of(hart).me
    await_event(me, FENCE, me.trip_cause)
