"""The time of credits, barriers and register transfers. What wakes a hart says when it came."""

from memsys.timing.calendar import book
from memsys.timing.costs import Costs, over_mesh
from memsys.timing.records import RESULT, SLOTS_EACH, LineQueue, Note, Spent, Trip, send_note
from memsys.timing.requester import charge, has_left_shire, log, stall
from noc.mesh import FIRST_MEMORY_SHIRE
from noc.messages import MAX_SHIRES
from noc.native.primitives import bits, count_bits, lowest_bit
from noc.native.routines import inlined, routine
from shires.state import MINIONS_PER_SHIRE, REGISTERS, HartState
from shires.timing.accesses import end_bypass, take_bypass
from shires.timing.state import (
    CREDITS_DATED,
    FIRST_FLOAT,
    NEIGHBOURHOOD,
    ShireTimer,
    Timer,
    note_in_flight,
    settle_time,
    timer_of,
    true_time,
)

TRANSFER_EVENT = 9
TRANSFER_SLOT = LineQueue.BYPASS * SLOTS_EACH + 2


@inlined
def _is_launched(hart: HartState, shire: int) -> bool:
    return shire < MAX_SHIRES and hart.port.memory.launched >> shire & 1 != 0


@routine
def time_register_access(hart: HartState, shire: int, is_read: bool) -> None:
    """Time an access to a system register (ESR) of this shire or another."""
    me, own = timer_of(hart).me, hart.port.memory.index
    costs = me.cache.costs
    done = take_bypass(me) + costs.l2 + costs.bypass
    if shire != own:
        done += costs.remote_scratchpad + over_mesh(costs, own, min(shire, FIRST_MEMORY_SHIRE - 1))
    me.trip_cause = me.slot_causes[me.trip_slot] = Spent.BARRIER
    charge(me, end_bypass(me, done), Spent.BARRIER)
    if is_read:
        stall(me, done, Spent.BARRIER)


@inlined
def _place_of_credit(timer: Timer, counter: int, count: int) -> int:
    return (2 * timer.me.index + counter) * CREDITS_DATED + (count & CREDITS_DATED - 1)


@routine
def date_credits(shire: ShireTimer, target: int, minions: int, time: int) -> None:
    """Note when credits arrive. `target` is the thread times 2, plus the counter."""
    minions, counter = bits(minions, 0, MINIONS_PER_SHIRE), target & 1
    while minions:
        timer = shire.timers[2 * lowest_bit(minions) + (target >> 1)]
        minions &= minions - 1
        place = _place_of_credit(timer, counter, timer.credits_given[counter])
        shire.true_credit_times[place] = time
        timer.credits_given[counter] += 1


@routine
def time_giving_credits(hart: HartState, shire: int, target: int, minions: int) -> None:
    costs, own = timer_of(hart).me.cache.costs, hart.port.memory.index
    time = settle_time(hart) + costs.credit
    if shire == own:
        date_credits(ShireTimer(hart.shire.timer), target, minions, time)
    elif _is_launched(hart, shire):
        time += costs.remote_credit + (over_mesh(costs, own, shire) >> 1)
        send_note(hart.shire.link, shire, Note.CREDIT | target << 4, minions, time)
        note_in_flight(hart)


@inlined
def _await_credit(hart: HartState, counter: int) -> None:
    timer, times = timer_of(hart), ShireTimer(hart.shire.timer).true_credit_times
    place = _place_of_credit(timer, counter, timer.credits_taken[counter])
    if 0 < timer.credits_given[counter] - timer.credits_taken[counter] <= CREDITS_DATED:
        stall(timer.me, times[place] - timer.me.lag, Spent.BARRIER)


@routine
def time_taking_credit(hart: HartState, value: int) -> None:
    counter = value & 1
    settle_time(hart)
    _await_credit(hart, counter)
    timer_of(hart).credits_taken[counter] += 1


@routine
def time_seeing_credits(hart: HartState, value: int) -> None:
    for counter in range(2):
        if bits(value, 16 * counter, 16):
            settle_time(hart)
            _await_credit(hart, counter)


@routine
def time_barrier(hart: HartState, value: int, result: int) -> None:
    """The hart that the run found to be last stands in for the one that truly is."""
    barrier, is_last = bits(value, 0, 5), result != 0
    timer, shire = timer_of(hart), ShireTimer(hart.shire.timer)
    costs = timer.me.cache.costs
    done = book(shire.barriers, true_time(timer), costs.barrier) + costs.l2
    shire.last_joins[barrier] = max(shire.last_joins[barrier], done)
    stall(timer.me, (shire.last_joins[barrier] if is_last else done) - timer.me.lag, Spent.BARRIER)


@routine
def date_transfer(shire: ShireTimer, minion: int, partner: int, time: int) -> None:
    shire.partner_starts[partner * MINIONS_PER_SHIRE + (minion & MINIONS_PER_SHIRE - 1)] = time


@routine
def time_transfer_start(hart: HartState, partner: int) -> None:
    timer, minion = timer_of(hart), hart.id >> 1
    stall(timer.me, timer.multiplier_free, Spent.TENSOR)
    stall(timer.me, timer.me.events[TRANSFER_EVENT], Spent.BARRIER)
    timer.transfer_start = time = settle_time(hart)
    if partner >> 5 == minion >> 5:
        date_transfer(ShireTimer(hart.shire.timer), partner, minion, time)
    elif _is_launched(hart, partner >> 5):
        send_note(hart.shire.link, partner >> 5, Note.TRANSFER | minion << 4, partner, time)
        note_in_flight(hart)


@inlined
def _is_tree_edge(one: int, other: int) -> bool:
    distance = one ^ other
    return distance < NEIGHBOURHOOD and count_bits(distance) == 1 and not one & distance - 1


@inlined
def _transfer_latency(costs: Costs, one: int, other: int) -> int:
    if one >> 5 != other >> 5:
        hops = over_mesh(costs, one >> 5, other >> 5) >> 1
        return costs.transfer + costs.remote_transfer + hops
    return costs.tree_transfer if _is_tree_edge(one, other) else costs.transfer


@routine
def time_transfer_end(hart: HartState) -> None:
    """The receiver's ready goes one way, and then the registers go the other."""
    timer, minion, partner = timer_of(hart), hart.id >> 1, hart.minion.partner
    costs, own = timer.me.cache.costs, timer.transfer_start
    shire, count = ShireTimer(hart.shire.timer), bits(hart.minion.transfer, 16, 7)
    other = shire.partner_starts[partner * MINIONS_PER_SHIRE + (minion & MINIONS_PER_SHIRE - 1)]
    latency = _transfer_latency(costs, minion, partner)
    each = costs.tree_register if _is_tree_edge(minion, partner) else costs.register
    if hart.minion.is_sending:
        start = max(own, other + latency)
    else:
        start = max(other, own + latency) + latency
        if not _is_tree_edge(minion, partner):
            start = book(shire.crossbar, start, count * costs.crossbar)
    done = start + count * each - timer.me.lag
    timer.me.events[TRANSFER_EVENT] = done
    for register in range(FIRST_FLOAT, FIRST_FLOAT + REGISTERS):
        timer.ready[register] = done
    charge(timer.me, done, Spent.BARRIER)
    if partner >> 5 != minion >> 5:
        note_in_flight(hart)
        # Single registers cannot fill their channel, so they are spared a round of the weave.
        if count > 1 and not hart.minion.is_sending:
            subject, start = count * MAX_SHIRES + (partner >> 5), start - timer.me.lag
            log(timer.me, Trip.REGISTERS, TRANSFER_SLOT, RESULT, subject, start, done)
            has_left_shire(timer.me, RESULT)
