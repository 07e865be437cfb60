"""Bookings of something that serves one request at a time. They may come in any order."""

from typing import Annotated

from noc.native.primitives import bits
from noc.native.routines import inlined, separate
from noc.native.structs import Counts, Struct

PAGE_BITS = 11
PAGE = 1 << PAGE_BITS  # instants
PAGES = 512


class Calendar(Struct):
    full_from: int  # a run of pages with no room, so that a long queue is not searched
    full_until: int
    # A ring. A page's work is packed at its start, and this is the low half of when that ends.
    ends: Annotated[Counts, PAGES]


@inlined
def _end_of(calendar: Calendar, page: int) -> int:
    start = page << PAGE_BITS
    work = bits(calendar.ends[page & PAGES - 1] - start, 0, 32)
    return start + work * (work <= PAGE)


@separate
def _book_across_pages(calendar: Calendar, time: int, cost: int) -> int:
    first = page = time >> PAGE_BITS
    start = -1
    while cost or start < 0:
        if calendar.full_from <= page < calendar.full_until:
            page = calendar.full_until
        end = _end_of(calendar, page)
        room = (page + 1 << PAGE_BITS) - end
        if room and start < 0:
            start = end
        calendar.ends[page & PAGES - 1] = end + min(room, cost)
        page += cost >= room
        cost -= min(room, cost)
    if page > calendar.full_until:
        calendar.full_from = (
            first if first > calendar.full_until else min(first, calendar.full_from)
        )
        calendar.full_until = page
    elif page >= calendar.full_from:
        calendar.full_from = min(first, calendar.full_from)
    return max(time, start)


@inlined
def book(calendar: Calendar, time: int, cost: int) -> int:
    """When the service starts."""
    page = time >> PAGE_BITS
    end = _end_of(calendar, page)
    if end + cost >= page + 1 << PAGE_BITS:
        return _book_across_pages(calendar, time, cost)
    calendar.ends[page & PAGES - 1] = end + cost
    return max(time, end)
