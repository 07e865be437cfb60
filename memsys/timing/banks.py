"""The queues of a shire cache. A request joins them all at once, and waits for the longest.

A sub-bank at work takes requests only in every other cycle, and keeps to the odd or the even ones.
Those that choose alike slow each other, and so never rest and choose again. So all four of a bank
end up in the same cycles, unless the bank is *swamped* and none of them rests in the first place.

Times are true ones.
"""

from enum import IntEnum
from typing import Annotated

from memsys.state import BANKS
from memsys.timing.calendar import Calendar, book
from memsys.timing.costs import CYCLE, Costs
from noc.native.primitives import bits
from noc.native.routines import inlined
from noc.native.structs import INLINE, Struct, StructArray, Words

SUB_BANKS = 4 * BANKS
# Harts that want a line within the same moment share one read of it, through the read buffer.
MOMENT_BITS = 14
READ_BITS, WAIT_BITS = 12, 20
MEAN_BITS = 8  # a bank's mean wait is over about its last 256 requests
CAUGHT_UP = 3 * CYCLE  # a mean wait


class Load(IntEnum):
    LIGHT = 0
    SWAMPED = 1
    IN_STEP = 2  # its sub-banks stay so for as long as they have a queue


class Bank(Struct):
    mean_wait: int  # for its RAMs
    load: int
    port: Annotated[Calendar, INLINE]
    rams: Annotated[Calendar, INLINE]
    far_lines: Annotated[Calendar, INLINE]


class Banks(Struct):
    ram_reads: int  # since `counted_from`
    counted_from: int
    buffer_saves: int  # on a shared read
    banks: Annotated[StructArray[Bank], BANKS]
    sub_banks: Annotated[StructArray[Calendar], SUB_BANKS]
    # By a hash: a moment and a line, above how far into that moment its read starts, and its wait.
    reads: Annotated[Words, 1 << READ_BITS]


@inlined
def book_bank(banks: Banks, line: int, time: int, cost: int) -> int:
    return book(banks.banks[line & BANKS - 1].port, time, cost)


@inlined
def book_sub_bank(banks: Banks, line: int, time: int, cost: int) -> int:
    return book(banks.sub_banks[line & SUB_BANKS - 1], time, cost)


@inlined
def _follow_load(bank: Bank, costs: Costs, wait: int) -> None:
    """A wait as long as a trip may swamp a bank. If the bank then catches up, it falls in step."""
    bank.mean_wait += wait - bank.mean_wait >> MEAN_BITS
    if bank.mean_wait > costs.l2 and bank.load == Load.LIGHT:
        bank.load = Load.SWAMPED
    elif bank.mean_wait < CAUGHT_UP and bank.load == Load.SWAMPED:
        bank.load, bank.mean_wait = Load.IN_STEP, costs.l2
    elif bank.mean_wait < CAUGHT_UP:
        bank.load = Load.LIGHT


@inlined
def _book_rams(banks: Banks, costs: Costs, line: int, time: int, cost: int) -> int:
    bank = banks.banks[line & BANKS - 1]
    start = book(bank.rams, time, costs.bank if bank.load == Load.SWAMPED else cost)
    start = max(start, book_sub_bank(banks, line, time, costs.sub_bank))
    _follow_load(bank, costs, start - time)
    return start


@inlined
def book_write(banks: Banks, costs: Costs, line: int, time: int) -> int:
    """Return when it starts. Writes come at odd times, and so break up the sub-banks' step."""
    at_port = book_bank(banks, line, time, costs.bank)
    return max(at_port, _book_rams(banks, costs, line, time, costs.bank))


@inlined
def book_read(banks: Banks, costs: Costs, line: int, time: int) -> int:
    """Return when a read that hits starts, less what the read buffer saves it."""
    at_port, moment = book_bank(banks, line, time, costs.bank), time >> MOMENT_BITS
    mixed, began = (moment << 30 ^ line) * 0x2545F4914F6CDD1D, moment << MOMENT_BITS
    place, key = bits(mixed, 64 - READ_BITS, READ_BITS), bits(mixed, 24, 20) | 1
    first = banks.reads[place]
    if first >> 2 * WAIT_BITS == key and costs.read_buffer_lines:
        # Harts take turns, so the one that read it may well have asked after this one.
        start = min(began + bits(first, WAIT_BITS, WAIT_BITS), time + bits(first, 0, WAIT_BITS))
        return max(at_port, start) - banks.buffer_saves
    start = _book_rams(banks, costs, line, time, costs.ram)
    banks.ram_reads += 1
    known = min(start - began, (1 << WAIT_BITS) - 1)
    banks.reads[place] = (key << WAIT_BITS | known) << WAIT_BITS | known + began - time
    return max(at_port, start)


@inlined
def judge_read_buffers(banks: Banks, costs: Costs, time: int) -> None:
    """They make shared reads quicker only if they have had room for all the lines of a moment."""
    room = costs.read_buffer_lines * BANKS * (time - banks.counted_from) >> MOMENT_BITS
    banks.buffer_saves = min(costs.read_buffer_saves, costs.l2) * (banks.ram_reads <= room)
    banks.ram_reads, banks.counted_from = 0, time


@inlined
def book_far_line(banks: Banks, costs: Costs, line: int, time: int, latency: int) -> int:
    """Return when a trip beyond the shire starts.

    A bank that can have n lines in flight takes one for each n-th of their latency, and the queue
    for that delays a trip only once it is longer than the trip.
    """
    cost = latency * costs.far_line_share >> 16
    return max(time, book(banks.banks[line & BANKS - 1].far_lines, time, cost) + cost - latency)
