"""The queues of all that the shires share, over time.

A queue is the work that it holds in each span of time. What a span cannot finish is carried into
the next. A round visits spans in order, but may start before the last one ended.
"""

from typing import Annotated

from memsys.state import BANKS
from memsys.timing.costs import CONTROLLERS, DRAM_BANKS, LINKS
from memsys.timing.records import HOMES
from noc.native.primitives import add_to_lanes, bits, fill
from noc.native.routines import inlined, routine, separate
from noc.native.structs import Counts, Struct, StructArray, Words, size_of

SPAN_BITS = 13
SPAN = 1 << SPAN_BITS  # instants
SPANS = 4096
MOST_WORK = 1 << 30

FIRST_CONTROLLER = LINKS
FIRST_DRAM_BANK = FIRST_CONTROLLER + CONTROLLERS
FIRST_BANK = FIRST_DRAM_BANK + DRAM_BANKS
FIRST_HOT_LINE = FIRST_BANK + (HOMES + 1) * BANKS
ALL_REPLIES = FIRST_HOT_LINE + HOMES + 1
QUEUES = ALL_REPLIES + 1 + 15 & -16


class Span(Struct):
    work: Annotated[Counts, QUEUES]
    carried: Annotated[Counts, QUEUES]  # the part that came from the span before


SPAN_BYTES = size_of(Span)


class Queues(Struct):
    ring: StructArray[Span]
    span: Span
    number: int
    newest: int
    peak: int  # the most work that has changed in this span, since it was last carried on
    served: Annotated[Words, QUEUES]  # all the work that each has had, except for the links
    numbers: Annotated[Words, SPANS]  # of what the ring holds, plus 1
    peaks: Annotated[Words, SPANS]


@routine
def _open(queues: Queues, number: int) -> Span:
    index = number & SPANS - 1
    if queues.numbers[index] != number + 1:
        queues.numbers[index], queues.peaks[index] = number + 1, 0
        queues.newest = max(queues.newest, number)
        fill(queues.ring[index].pointer, 0, SPAN_BYTES)
    return queues.ring[index]


@separate
def _carry(span: Span, later: Span) -> int:
    """Returns the most work that this leaves in a queue of the later span."""
    peak = 0
    for queue in range(QUEUES):
        left = min(max(span.work[queue] - SPAN, 0), MOST_WORK)
        work = later.work[queue] + left - later.carried[queue]
        later.work[queue], later.carried[queue] = work, left
        peak = max(peak, work)
    return peak


@routine
def move_to(queues: Queues, number: int) -> None:
    """A span that the ring no longer holds is taken for the oldest that it does."""
    number = max(number, queues.newest - SPANS + 2)
    queues.peaks[queues.number & SPANS - 1] = queues.peak
    for passed in range(queues.number, number):
        index = passed & SPANS - 1
        if queues.peaks[index] > SPAN and queues.numbers[index] == passed + 1:
            peak = _carry(queues.ring[index], _open(queues, passed + 1))
            queues.peaks[index], queues.peaks[passed + 1 & SPANS - 1] = 0, peak
    queues.span, queues.number = _open(queues, number), number
    queues.peak = queues.peaks[number & SPANS - 1]


@inlined
def join(queues: Queues, queue: int, cost: int) -> int:
    """Returns the work ahead of it, from the start of the span."""
    ahead = min(queues.span.work[queue], MOST_WORK)
    queues.span.work[queue] = ahead + cost
    queues.served[queue] += cost
    queues.peak = max(queues.peak, ahead + cost)
    return ahead


@inlined
def join_links(queues: Queues, route: int, cost: int) -> int:
    """The most work ahead of it at any link."""
    work = queues.span.work.pointer
    across = add_to_lanes(work + 4 * bits(route, 0, 8), bits(route, 8, 8), cost)
    down = add_to_lanes(work + 4 * bits(route, 16, 8), bits(route, 24, 8), cost)
    queues.peak = max(queues.peak, max(across, down) + cost)
    return max(across, down)
