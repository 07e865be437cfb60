"""A bank of a shire cache. Harts that want a line at about the same time share one read of it."""

from typing import Annotated

from memsys.timing.calendar import PAGE, PAGE_BITS, PAGES, Calendar, book, end_of, look_ahead
from noc.native.primitives import find_in_sixteen, prefetch, put_in_sixteen
from noc.native.routines import inlined, separate
from noc.native.structs import INLINE, Counts, Struct

PLACES = 16  # in a page of the calendar
PLACE_BITS = PAGE_BITS - 4
LISTED_PAGES = PAGES // 2


class Bank(Struct):
    calendar: Annotated[Calendar, INLINE]
    reads: Annotated[Counts, LISTED_PAGES * PLACES]  # a ring of keys, by the time of each read


@inlined
def _reads_in(bank: Bank, page: int) -> int:
    return bank.reads.pointer + (page & LISTED_PAGES - 1) * PLACES * 4


@inlined
def _key(line: int, page: int) -> int:
    """It differs on each lap of the ring."""
    return line + (page + 1) * 0x3779B1


@separate
def _read_later(bank: Bank, line: int, page: int, cost: int) -> int:
    while True:
        place = find_in_sixteen(_reads_in(bank, page), _key(line, page))
        if place < PLACES:
            return (page << PAGE_BITS) + (place << PLACE_BITS)
        if end_of(bank.calendar, page) < page + 1 << PAGE_BITS:
            start = book(bank.calendar, page << PAGE_BITS, cost)
            put_in_sixteen(
                _reads_in(bank, page), start >> PLACE_BITS & PLACES - 1, _key(line, page)
            )
            return start
        page += 1


@inlined
def share_read(bank: Bank, line: int, time: int, cost: int) -> int:
    """When the read starts. It is booked unless the line has one, between now and its turn."""
    page = time >> PAGE_BITS
    reads, end = _reads_in(bank, page), end_of(bank.calendar, page)
    look_ahead(bank.calendar, page)
    prefetch(_reads_in(bank, page + 16))
    if (end - (page << PAGE_BITS)) + cost > PAGE:
        return max(time, _read_later(bank, line, page, cost))
    place = find_in_sixteen(reads, _key(line, page))
    # Without a branch, since the host could not predict it.
    is_first = place == PLACES
    start = end if is_first else (page << PAGE_BITS) + (place << PLACE_BITS)
    bank.calendar.ends[page & PAGES - 1] = end + cost * is_first
    put_in_sixteen(reads, start >> PLACE_BITS & PLACES - 1, _key(line, page))
    return max(time, start)
