"""Bills each moment of each hart to an instruction and a cause, while a profile is taken.

The probes bill a hart's own time, and the weave its lag. They share this memory, so one thread must
step them all. A *site* names an instruction. A *channel* is a line, a barrier or a credit counter,
through which one hart lets another go on.
"""

from enum import IntEnum
from typing import Annotated

from memsys.state import MAX_HARTS
from memsys.timing.costs import CYCLE
from memsys.timing.records import (
    CAUSES,
    EVENTS,
    RESULT,
    SLOTS,
    WOVEN_CAUSES,
    Spent,
    TimingRecord,
    Trip,
    event_of,
    line_in,
    lines_of,
    slot_of,
    trip_of,
)
from memsys.timing.strands import Strand
from noc.native.primitives import bits, scramble
from noc.native.routines import inlined, routine, separate
from noc.native.structs import Counts, Struct, StructArray, Words

SAMPLES = 1024
CAUSE_BITS = 4
CHANNELS = 1 << 16
MOST_UNBILLED = 4096  # records


class Issue(IntEnum):
    """The parts of what a launch's breakdown calls issue. They follow on from `Spent`."""

    ISSUE = CAUSES
    SIBLING = CAUSES + 1
    BRANCH = CAUSES + 2
    DEPENDENCY = CAUSES + 3


class Bill(Struct):
    """What an instruction has cost all harts."""

    time: Annotated[Words, CAUSES + len(Issue)]
    lines: int  # that it moved to or from the shire cache, or through it
    far_lines: int  # those that left the shire
    operations: int  # the lanes that its mask enabled, or a tensor multiply's multiplies and adds
    multiplying: int  # the time for which it kept the tensor unit at work
    stride: int  # between the rows of its latest tensor load


class Signal(Struct):
    """The latest on a channel."""

    channel: int
    time: int
    hart: int


class Account(Struct):
    """A hart's bills. A *debtor* is a site times 2, plus 1 if it polls, above a line's 32 bits."""

    is_open: int
    time: int  # billed so far, which is its true time in the kernel once all is settled
    sampled: int
    debtor: int  # the current instruction
    channel: int  # on which it last began to wait
    wait_began: int  # the first sample since then
    signal_seen: int
    logged: int  # the records whose debtors are known
    woven: int
    result_debtor: int  # of the load that would make it lag most
    result_lag: int
    totals: Annotated[Words, CAUSES + len(Issue)]
    lags: Annotated[Words, WOVEN_CAUSES]  # the strand's, as far as they are billed
    slot_debtors: Annotated[Words, SLOTS]
    event_debtors: Annotated[Words, EVENTS]
    event_times: Annotated[Words, EVENTS]
    # At evenly spaced moments: the site above the cause, and the number plus 1 of an awaited hart.
    samples: Annotated[Counts, SAMPLES]
    awaited: Annotated[Counts, SAMPLES]
    record_debtors: Annotated[Counts, MOST_UNBILLED]


class Bills(Struct):
    start: int  # the true time at which the kernel began
    period: int  # between samples, or 0 for none
    sites: StructArray[Bill]
    signals: Annotated[StructArray[Signal], CHANNELS]
    accounts: Annotated[StructArray[Account], MAX_HARTS]


@routine
def signal(bills: Bills, channel: int, hart: int, time: int) -> None:
    latest = bills.signals[scramble(channel) & CHANNELS - 1]
    if latest.channel != channel or time > latest.time:
        latest.channel, latest.time, latest.hart = channel, time, hart


@inlined
def begin_wait(account: Account, channel: int) -> None:
    account.channel, account.wait_began, account.signal_seen = channel, account.sampled, 0


@separate
def _name_awaited(bills: Bills, account: Account) -> None:
    """Up to the channel's latest signal, the hart waited for its sender. The rest is latency."""
    latest = bills.signals[scramble(account.channel) & CHANNELS - 1]
    if latest.channel == account.channel and bills.period:
        until = min(account.sampled, (latest.time + bills.period // 2) // bills.period)
        if latest.time != account.signal_seen:
            for sample in range(account.wait_began, until):
                account.awaited[sample] = latest.hart + 1
        account.signal_seen = latest.time if latest.time <= account.time else 0


@routine
def bill(bills: Bills, account: Account, site: int, cause: int, time: int) -> None:
    bills.sites[site].time[cause] += time
    account.totals[cause] += time
    account.time += time
    while 0 < (2 * account.sampled + 1) * bills.period < 2 * account.time:
        if account.sampled == SAMPLES:
            break
        account.samples[account.sampled] = site << CAUSE_BITS | cause
        account.sampled += 1
    if cause == Spent.BARRIER:
        _name_awaited(bills, account)


@separate
def bill_lag(bills: Bills, number: int, strand: Strand, debtor: int) -> None:
    """Bill what the hart's lag has grown by. The debtor pays, unless a load explains it."""
    account = bills.accounts[number]
    if not debtor or strand.lag < account.result_lag + CYCLE:
        debtor = account.result_debtor
    for cause in range(WOVEN_CAUSES * account.is_open):
        time, is_poll = strand.spent[cause] - account.lags[cause], debtor >> 32 & 1
        if time:
            account.lags[cause] += time
            if cause == Spent.BARRIER and account.channel != bits(debtor, 0, 32):
                begin_wait(account, bits(debtor, 0, 32))
            bill(bills, account, debtor >> 33, Spent.BARRIER if is_poll else cause, time)


@separate
def bill_record(
    bills: Bills, number: int, strand: Strand, record: TimingRecord, start: int
) -> None:
    """The weave has replayed this record. An earlier one may have made it start late."""
    account, trip = bills.accounts[number], trip_of(record)
    if not account.is_open:
        return
    slot, event, is_known = slot_of(record), event_of(record), account.woven < account.logged
    own = account.record_debtors[account.woven & MOST_UNBILLED - 1] if is_known else account.debtor
    debtor = own << 32 | line_in(record)
    account.woven += 1
    if trip == Trip.WAIT:
        bill_lag(bills, number, strand, account.event_debtors[event])
        return
    bill_lag(bills, number, strand, account.slot_debtors[slot])
    account.slot_debtors[slot] = debtor
    if event == RESULT and strand.imposed[1] >= account.result_lag:
        account.result_debtor, account.result_lag = debtor, strand.imposed[1]
    if strand.events[event] != account.event_times[event]:
        account.event_debtors[event], account.event_times[event] = debtor, strand.events[event]
    bills.sites[own >> 1].far_lines += lines_of(trip) * (
        trip != Trip.FOLLOW and trip != Trip.REGISTERS
    )
    if Trip.SIGNAL <= trip <= Trip.POSTED_ATOMIC and not own & 1:
        signal(bills, line_in(record), number, start - bills.start)
