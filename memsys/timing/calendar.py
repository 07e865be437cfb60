"""Bookings of something that serves one request at a time. They may come in any order."""

from typing import Annotated

from noc.native.primitives import is_below, prefetch
from noc.native.routines import inlined, separate
from noc.native.structs import WORD, Struct, Words

PAGE_BITS = 11
PAGE = 1 << PAGE_BITS  # instants
PAGES = 512


class Calendar(Struct):
    full_from: int  # a run of pages with no room, so that a long queue is not searched
    full_until: int
    # A ring. A page's work is packed at its start, and this is the time at which that ends.
    ends: Annotated[Words, PAGES]


@inlined
def end_of(calendar: Calendar, page: int) -> int:
    end, start = calendar.ends[page & PAGES - 1], page << PAGE_BITS
    return end if is_below(end - start - 1, PAGE) else start


@inlined
def look_ahead(calendar: Calendar, page: int) -> None:
    """The ring has left the host's cache by the time that it comes round."""
    prefetch(calendar.ends.pointer + (page + 64 & PAGES - 1) * WORD)


@separate
def _book_across_pages(calendar: Calendar, time: int, cost: int) -> int:
    first = page = time >> PAGE_BITS
    start = -1
    while cost or start < 0:
        if calendar.full_from <= page < calendar.full_until:
            page = calendar.full_until
        end = end_of(calendar, page)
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
    end = end_of(calendar, page)
    look_ahead(calendar, page)
    if end + cost >= page + 1 << PAGE_BITS:
        return _book_across_pages(calendar, time, cost)
    calendar.ends[page & PAGES - 1] = end + cost
    return max(time, end)
