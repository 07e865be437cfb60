"""What timed code with probes calls, to bill a hart's own time to the instruction that caused it.

A stall for a register goes to the instruction that writes it, and a wait for a tensor operation to
that operation. `memsys.timing.bills` keeps the bills, and adds the queues beyond the shire.
"""

from typing import Annotated

from memsys.addresses import LINE
from memsys.state import HARTS_PER_SHIRE, MAX_HARTS
from memsys.timing.bills import MOST_UNBILLED, Account, Bills, Issue, begin_wait, bill, signal
from memsys.timing.costs import CYCLE
from memsys.timing.records import CAUSES, SLOTS, Spent
from noc.native.primitives import bits, count_bits, lowest_bit
from noc.native.routines import inlined, routine, separate
from noc.native.structs import INLINE, Struct, StructArray, Words
from shires.isa.csrs import Csr
from shires.probes.state import Probes
from shires.state import HartState
from shires.tensor.issue import masked_rows
from shires.tensor.queue import TensorEvent
from shires.tensor.rows import TRANSPOSE8, counted_rows, interleaved_lines, is_tenb, line_address
from shires.timing.accesses import line_of
from shires.timing.state import SCOREBOARD, timer_of, true_time

# The channels that are not lines. Each has a range of its own.
CREDITS, BARRIERS, TRANSFERS = 1 << 32, 2 << 32, 3 << 32
LONGEST_POLL = 64  # instructions
TENSOR_EVENTS = TensorEvent.TENB_LOAD + 1


class HartBiller(Struct):
    """What a hart's current instruction has yet to be billed for, and who would pay for a stall."""

    site: int
    now: int  # its own time, as far as that is billed
    slots: int
    pace: int
    culprit: int  # pays for a stall within it
    is_operation: int
    signals: int  # the channel on which it does, or 0
    polled: int  # the site and the line of its latest look round the L1
    polled_at: int
    trip_site: int  # its latest miss, or access round the L1
    site_ahead: int  # the one that held its slot before
    starved: int  # how long the latest multiply waits for its TenB load
    # These are the timer's, as far as they are billed.
    trips: int
    multiplying: int
    transfer_start: int
    spent: Annotated[Words, CAUSES]
    events: Annotated[Words, TENSOR_EVENTS]
    ready: Annotated[Words, SCOREBOARD]
    # These say who made each so late.
    event_sites: Annotated[Words, TENSOR_EVENTS]
    slot_sites: Annotated[Words, SLOTS]
    register_sites: Annotated[Words, SCOREBOARD]
    register_causes: Annotated[Words, SCOREBOARD]
    # Until a register's miss has a handler, the one ahead of it pays.
    register_starts: Annotated[Words, SCOREBOARD]
    sites_ahead: Annotated[Words, SCOREBOARD]
    causes_ahead: Annotated[Words, SCOREBOARD]


class TimedProbes(Struct):
    probes: Annotated[Probes, INLINE]
    billers: Annotated[StructArray[HartBiller], MAX_HARTS]
    bills: Annotated[Bills, INLINE]


@inlined
def _bills(hart: HartState) -> Bills:
    return TimedProbes(hart.shire.code.probes).bills


@inlined
def _biller(hart: HartState) -> HartBiller:
    return TimedProbes(hart.shire.code.probes).billers[hart.id]


@inlined
def _account(hart: HartState) -> Account:
    return _bills(hart).accounts[hart.id]


@routine
def _bill_own(hart: HartState, site: int, cause: int, time: int) -> None:
    own, account = _biller(hart), _account(hart)
    own.now += time
    if cause == Spent.TENSOR and own.starved:
        starved, load = min(time, own.starved), TensorEvent.TENB_LOAD
        level = Spent.L3 if timer_of(hart).me.left_shire >> load & 1 else Spent.L2
        bill(_bills(hart), account, own.event_sites[load], level, starved)
        own.starved, time = own.starved - starved, time - starved
    is_waiting = hart.port.is_spinning or account.debtor & 1
    bill(_bills(hart), account, site, Spent.BARRIER if is_waiting else cause, time)


@separate
def _note_trips(hart: HartState, own: HartBiller) -> None:
    """The instruction has gone to the shire cache. If it stalled, an earlier one held its slot."""
    me, probe = timer_of(hart).me, Probes(hart.shire.code.probes).harts[hart.id]
    _bills(hart).sites[own.site].lines += me.trips - own.trips
    own.culprit, own.trips, own.trip_site = own.slot_sites[me.trip_slot], me.trips, own.site
    own.site_ahead, own.slot_sites[me.trip_slot] = own.culprit, own.site
    line = line_of(hart, probe.address)
    if me.trip_cause == Spent.BARRIER and line >= 0 and not _account(hart).debtor & 1:
        begin_wait(_account(hart), line)


@separate
def _note_operation(hart: HartState, own: HartBiller, now: int) -> None:
    timer, minion = timer_of(hart), hart.id >> 1
    for event in range(TENSOR_EVENTS):
        if timer.me.events[event] != own.events[event]:
            own.events[event], own.event_sites[event] = timer.me.events[event], own.site
    if timer.multiplying != own.multiplying:
        duration, own.multiplying = timer.multiplying - own.multiplying, timer.multiplying
        _bills(hart).sites[own.site].multiplying += duration
        own.starved = max(0, timer.multiplier_free - now - duration)
    if timer.transfer_start != own.transfer_start:
        own.transfer_start, own.event_sites[TensorEvent.TRANSFER] = timer.transfer_start, own.site
        partner, time = hart.minion.partner, timer.transfer_start - _bills(hart).start
        signal(_bills(hart), TRANSFERS | minion << 16 | partner, hart.id, time)
        begin_wait(_account(hart), TRANSFERS | partner << 16 | minion)


@routine
def close_instruction(hart: HartState, now: int, has_jumped: bool) -> None:
    me, own, account = timer_of(hart).me, _biller(hart), _account(hart)
    for record in range(max(account.logged, me.logged - MOST_UNBILLED), me.logged):
        account.record_debtors[record & MOST_UNBILLED - 1] = account.debtor
    account.logged = me.logged
    if own.signals:
        signal(_bills(hart), own.signals, hart.id, account.time)
    if me.trips != own.trips:
        _note_trips(hart, own)
    if now - own.now > own.slots * own.pace or not own.slots:
        for cause in range(CAUSES):
            if me.spent[cause] != own.spent[cause]:
                _bill_own(hart, own.culprit, cause, me.spent[cause] - own.spent[cause])
                own.spent[cause] = me.spent[cause]
    _bill_own(hart, own.site, Issue.ISSUE, own.slots * CYCLE)
    if own.pace > CYCLE:
        _bill_own(hart, own.site, Issue.SIBLING, own.slots * (own.pace - CYCLE))
    if now > own.now:
        _bill_own(hart, own.site, Issue.BRANCH if has_jumped else Issue.ISSUE, now - own.now)
    if own.is_operation:
        _note_operation(hart, own, now)


@routine
def bill_instruction(hart: HartState, pc: int, now: int, slots: int, pace: int) -> None:
    """Bill the instruction before this one, which is about to take so many slots."""
    own, account, site = _biller(hart), _account(hart), pc - hart.shire.code.start >> 1
    if account.is_open:
        close_instruction(hart, now, not 0 < site - own.site <= 2)
    else:
        account.is_open, _bills(hart).start = True, timer_of(hart).me.lag
    own.site = own.culprit = site
    own.slots, own.pace, own.is_operation, own.signals = slots, pace, False, 0
    account.debtor = 2 * site


@routine
def bill_end(hart: HartState) -> None:
    """A hart's last instruction ends it, and so takes no slot."""
    if _account(hart).is_open:
        _biller(hart).slots = 0
        close_instruction(hart, timer_of(hart).me.now, False)


@routine
def bill_operand(hart: HartState, register: int, now: int) -> None:
    timer, own = timer_of(hart), _biller(hart)
    ready = timer.ready[register]
    if ready <= now:
        return
    if ready == own.ready[register]:
        start = min(max(own.register_starts[register], now), ready)
        if start > now:
            _bill_own(hart, own.sites_ahead[register], own.causes_ahead[register], start - now)
        _bill_own(hart, own.register_sites[register], own.register_causes[register], ready - start)
    elif ready == timer.me.events[TensorEvent.TRANSFER]:
        _bill_own(hart, own.event_sites[TensorEvent.TRANSFER], Spent.BARRIER, ready - now)
    elif ready == timer.last_row:
        _bill_own(hart, own.event_sites[TensorEvent.STORE], Spent.L2, ready - now)
    else:  # the tensor unit has the float registers of both harts
        first = TimedProbes(hart.shire.code.probes).billers[hart.id & -2]
        is_quantising = first.events[TensorEvent.QUANTISE] > first.events[TensorEvent.MULTIPLY]
        event = TensorEvent.QUANTISE if is_quantising else TensorEvent.MULTIPLY
        _bill_own(hart, first.event_sites[event], Spent.TENSOR, ready - now)


@routine
def note_result(hart: HartState, register: int, on_time: int) -> None:
    """A result that is later than `on_time` comes with a line that is on its way."""
    timer, own = timer_of(hart), _biller(hart)
    if timer.me.trips != own.trips:
        _note_trips(hart, own)
    own.ready[register], own.register_starts[register] = timer.ready[register], 0
    if timer.ready[register] <= on_time:
        own.register_sites[register], own.register_causes[register] = own.site, Issue.DEPENDENCY
    else:
        own.register_sites[register], own.sites_ahead[register] = own.trip_site, own.site_ahead
        own.register_starts[register] = timer.miss_start
        own.causes_ahead[register] = timer.cause_ahead
        is_poll = _account(hart).debtor & 1
        own.register_causes[register] = Spent.BARRIER if is_poll else timer.me.trip_cause


@routine
def note_lanes(hart: HartState, mask: int) -> None:
    _bills(hart).sites[_biller(hart).site].operations += count_bits(mask)


@routine
def note_fence(hart: HartState) -> None:
    _biller(hart).culprit = _biller(hart).trip_site


@routine
def note_bypass(hart: HartState, address: int, is_write: bool) -> None:
    """An access round the L1 that only looks, and at the same line as just before, is a poll."""
    own, account, line = _biller(hart), _account(hart), line_of(hart, address)
    retired = Probes(hart.shire.code.probes).harts[hart.id].retired
    if is_write:
        own.signals, own.polled = line, 0
    elif own.polled == own.site << 32 | line and retired < own.polled_at + LONGEST_POLL:
        account.debtor |= 1
    else:
        own.polled = own.site << 32 | line
        begin_wait(account, line)
    own.polled_at = retired


@inlined
def _lines_moved(hart: HartState, csr: int, control: int) -> int:
    transform = bits(control, 59, 3) * (csr == Csr.TENSOR_LOAD and not is_tenb(control))
    if transform >= TRANSPOSE8:
        return LINE >> transform - TRANSPOSE8
    rows = count_bits(counted_rows(control, masked_rows(hart, control)))
    return rows * interleaved_lines(transform) if transform else rows


@routine
def note_csr(hart: HartState, csr: int, value: int, x31: int) -> None:
    own, account = _biller(hart), _account(hart)
    costs = _bills(hart).sites[own.site]
    own.is_operation = True
    if csr == Csr.FLB:
        own.signals = BARRIERS | hart.id // HARTS_PER_SHIRE << 8 | bits(value, 0, 5)
        begin_wait(account, own.signals)
    elif csr == Csr.FCC or csr == Csr.FCCNB:
        begin_wait(account, CREDITS | hart.id)
    elif csr == Csr.TENSOR_WAIT:
        own.culprit = own.event_sites[bits(value, 0, 4)]
    elif csr == Csr.TENSOR_LOAD or csr == Csr.TENSOR_LOAD_L2 or csr == Csr.PREFETCH_VA:
        costs.lines += _lines_moved(hart, csr, value)
        costs.stride = line_address(x31) * (_lines_moved(hart, csr, value) > 1)
    elif csr == Csr.EVICT_VA or csr == Csr.FLUSH_VA:
        costs.lines += _lines_moved(hart, csr, value)
        own.signals = line_of(hart, line_address(value))
    elif csr == Csr.TENSOR_STORE:
        costs.lines += bits(value, 51, 4) + 1
    elif csr == Csr.TENSOR_FMA:
        rows, columns = bits(value, 51, 4) + 1, 4 * (bits(value, 55, 2) + 1)
        depth = (bits(value, 47, 4) + 1) * (bits(value, 1, 3) + 1)  # 1, 2 or 4 numbers to a word
        costs.operations += 2 * rows * columns * depth


@separate
def note_credits(hart: HartState, shire: int, thread: int, minions: int) -> None:
    bills, minions = _bills(hart), bits(minions, 0, 32)
    while minions:
        receiver = shire * HARTS_PER_SHIRE + 2 * lowest_bit(minions) + thread
        signal(bills, CREDITS | receiver, hart.id, true_time(timer_of(hart)) - bills.start)
        minions &= minions - 1
