"""The time of loads, stores and atomics. Each routine returns when its result can be used."""

from enum import IntEnum

from memsys.access import Scope
from memsys.addresses import LINE, locate
from memsys.atomics import read_word
from memsys.cache.l1 import MISSING, find_slot
from memsys.ports import give_way
from memsys.state import LANES
from memsys.timing.records import (
    FENCE,
    RESULT,
    SLOTS_EACH,
    UNAWAITED,
    LineQueue,
    Spent,
    Trip,
    slot_free_at,
)
from memsys.timing.requester import (
    Requester,
    await_event,
    charge,
    extend_event,
    has_left_shire,
    log,
    stall,
    take_slot,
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
from shires.timing.state import note_in_flight, settle_time, timer_of

BYPASS_SLOT = LineQueue.BYPASS * SLOTS_EACH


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
def _begin_trip(me: Requester, slot: int) -> int:
    """Wait for the slot, which an earlier trip may hold. Return when this one sets out."""
    stall(me, me.slots[slot], me.slot_causes[slot])
    me.trips, me.trip_slot, me.trip_cause = me.trips + 1, slot, Spent.L1_MISS
    return me.now


@inlined
def _charge_trip(me: Requester, done: int, event: int) -> None:
    if has_left_shire(me, event) and me.trip_cause == Spent.L1_MISS:
        me.trip_cause = Spent.L3
    me.slot_causes[me.trip_slot] = me.trip_cause
    charge(me, done, me.trip_cause)


@inlined
def fill_l1(hart: HartState, way: int, address: int, time: int, slot: int, event: int) -> int:
    timer = timer_of(hart)
    me, costs = timer.me, timer.me.cache.costs
    done = read(me, hart.port.l1.places[way] >> 6, time, slot, event)
    if timer.dirty[way]:
        write(me, line_of(hart, timer.lines[way]), time, UNAWAITED)
    done += costs.l1_fill + (me.index & 1) * costs.second_hart
    timer.lines[way], timer.arrivals[way], timer.dirty[way] = address & -LINE, done, False
    me.slots[slot] = slot_free_at(slot, time, done)
    return done


@inlined
def _through_l1(hart: HartState, way: int, address: int, use: int) -> int:
    timer = timer_of(hart)
    me = timer.me
    if timer.lines[way] != address & -LINE:
        slot = take_slot(me, timer.miss_queue, me.cache.costs.misses_in_flight)
        event = FENCE if use else RESULT
        done = fill_l1(hart, way, address, _begin_trip(me, slot), slot, event)
        timer.missing += done - me.now
        extend_event(me, FENCE, done)
        _charge_trip(me, done, event)
    timer.dirty[way] |= use
    return timer.arrivals[way]


@separate
def _in_any_way(hart: HartState, address: int, use: int) -> int:
    way = find_slot(hart.port.l1, address)
    return 0 if way == MISSING else _through_l1(hart, way, address, use)


@separate
def time_plain(hart: HartState, address: int, size: int, use: int, hint: int) -> int:
    """Time a load or store that has just happened, and so has its place in the L1 already."""
    if is_below(address - hart.port.l1.lines[hint >> 3], LINE - size + 1):
        return _through_l1(hart, hint >> 3, address, use)
    done = _in_any_way(hart, address, use)
    return max(done, _in_any_way(hart, address + size - 1, use))


@routine
def take_bypass(me: Requester) -> int:
    """Wait for the one slot through which accesses go round the L1."""
    return _begin_trip(me, BYPASS_SLOT)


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
    return occupy_bank(
        me, line, time, max(0, in_all - costs.bank * (1 + (use == AccessKind.ATOMIC)))
    )


@routine
def time_bypass(hart: HartState, scope: int, address: int, use: int) -> int:
    """Time a local or global access. Call this ahead of the access, which others may see."""
    timer, line = timer_of(hart), line_of(hart, address)
    me, costs = timer.me, timer.me.cache.costs
    if line < 0:
        return me.now
    is_near, is_posted = scope == Scope.LOCAL or is_own_scratchpad(me.cache, line), use & 1
    time = take_bypass(me)
    if use == AccessKind.ATOMIC:
        # What it returns depends on who was first, so it waits for the harts that are behind.
        settle_time(hart)
        timer.must_be_first = not is_near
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
        trip = Trip.SIGNAL + use - AccessKind.STORE if use else Trip.READ
        log(me, trip, BYPASS_SLOT, event, line, time, done + costs.bypass + extra)
    if use and not is_near:
        note_in_flight(hart)
    _charge_trip(me, done + costs.bypass + extra, event)
    return end_bypass(me, done + costs.bypass + extra)


@routine
def time_lanes(hart: HartState, scope: int, base: int, mask: int, use: int) -> int:
    """Time a gather, a scatter or a packed atomic, whose offsets are in `hart.offsets`."""
    done = 0
    for lane in range(LANES):
        if mask >> lane & 1:
            address = base + read_word(hart.offsets.pointer + 4 * lane, 4)
            if scope == Scope.PLAIN:
                done = max(done, _in_any_way(hart, address, use))
            else:
                done = time_bypass(hart, scope, address, use)
    return done


@routine
def time_fence(hart: HartState) -> None:
    me = timer_of(hart).me
    await_event(me, FENCE, me.trip_cause)
