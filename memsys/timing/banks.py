"""The queues of a shire cache. A request joins them all at once, and waits for the longest.

Times are true ones.
"""

from typing import Annotated

from memsys.state import BANKS
from memsys.timing.calendar import Calendar, book
from memsys.timing.costs import CYCLE, Costs
from noc.native.primitives import bits
from noc.native.routines import inlined
from noc.native.structs import INLINE, Counts, Struct, StructArray

SUB_BANKS = 4 * BANKS
# Harts that want a line within the same moment share one read of it, through the read buffer.
MOMENT_BITS = 14
READ_BITS, WAIT_BITS, WAIT_UNIT = 13, 12, 4 * CYCLE


class Banks(Struct):
    rams: Annotated[Calendar, INLINE]
    banks: Annotated[StructArray[Calendar], BANKS]
    far_lines: Annotated[StructArray[Calendar], BANKS]
    sub_banks: Annotated[StructArray[Calendar], SUB_BANKS]
    # By a hash: a moment and a line, above how far into that moment its read starts.
    reads: Annotated[Counts, 1 << READ_BITS]


@inlined
def book_bank(banks: Banks, line: int, time: int, cost: int) -> int:
    return book(banks.banks[line & BANKS - 1], time, cost)


@inlined
def book_sub_bank(banks: Banks, line: int, time: int, cost: int) -> int:
    return book(banks.sub_banks[line & SUB_BANKS - 1], time, cost)


@inlined
def _share_read(banks: Banks, costs: Costs, line: int, time: int) -> int:
    moment = time >> MOMENT_BITS
    mixed, began = (moment << 30 ^ line) * 0x2545F4914F6CDD1D, moment << MOMENT_BITS
    place, key = bits(mixed, 64 - READ_BITS, READ_BITS), bits(mixed, 24, 32 - WAIT_BITS) | 1
    if banks.reads[place] >> WAIT_BITS == key and costs.read_buffer_lines:
        return began + bits(banks.reads[place], 0, WAIT_BITS) * WAIT_UNIT
    start = max(book_sub_bank(banks, line, time, costs.sub_bank), book(banks.rams, time, costs.ram))
    banks.reads[place] = key << WAIT_BITS | min((start - began) // WAIT_UNIT, (1 << WAIT_BITS) - 1)
    return start


@inlined
def book_read(banks: Banks, costs: Costs, line: int, time: int) -> int:
    """Return when a read that hits starts."""
    return max(book_bank(banks, line, time, costs.bank), _share_read(banks, costs, line, time))


@inlined
def book_far_line(banks: Banks, costs: Costs, line: int, time: int, latency: int) -> int:
    """Return when a trip beyond the shire starts.

    A bank that can have n lines in flight takes one for each n-th of their latency, and the queue
    for that delays a trip only once it is longer than the trip.
    """
    cost = latency * costs.far_line_share >> 16
    return max(time, book(banks.far_lines[line & BANKS - 1], time, cost) + cost - latency)
