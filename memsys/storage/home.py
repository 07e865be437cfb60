"""A home holds the true value of some memory, and serves requests for it.

The memory service is one. Each shire is another, for its own L2SCP.
"""

from typing import Annotated

import numpy as np

from memsys.addresses import ALL_BYTES, DRAM_PLACE, EXTENT, LINE, PAGE, line_bit
from memsys.atomics import combine, read_word, write_word
from memsys.storage.pool import ExtentPool, add_users, duplicate
from memsys.storage.store import NO_EXTENTS, Extents, MappedImage, in_image
from noc.messages import (
    EVERY_SHIRE,
    MAX_SHIRES,
    SERVICE,
    Kind,
    Link,
    Message,
    kind_of,
    payload_of,
    send,
    source_of,
    tag_of,
)
from noc.native.containers import (
    ByteBuffer,
    Table,
    clear_table,
    close_table,
    contents,
    enter,
    find,
    length,
    open_table,
    push,
    release,
)
from noc.native.primitives import (
    bits,
    compare_lines,
    copy,
    count_bits,
    fill,
    lowest_bit,
    merge_line,
)
from noc.native.routines import inlined, routine, separate
from noc.native.structs import INLINE, WORD, Struct, Words, size_of

# A notice names the one shire whose view already has its lines, or this if there is none.
NO_SHIRE = 255

# These are flags in the tag of a WRITE or an ATOMIC. An atomic's tag also has the requester's slot
# for the reply in bits 8:0, the operation in 15:12 and the size in 19:16.
WANTS_REPLY = 1 << 20
# Only a spin's writes are compared with memory. Other traffic must not depend on what they replace,
# or a schedule would not replay over an old output.
QUIET_IF_SAME = 1 << 21


class HomePage(Struct):
    changed: int  # the lines that the next notice will name
    writer: int
    has_readers: int


class Home(Struct):
    link: Link
    pool: ExtentPool
    image: Annotated[MappedImage, INLINE]
    copies: Annotated[Table, INLINE]  # by number, the extents written in this launch
    copied: Annotated[ByteBuffer, INLINE]  # pairs of number and extent
    pages: Annotated[Table, INLINE]
    changed_pages: Annotated[ByteBuffer, INLINE]
    fetches: Annotated[ByteBuffer, INLINE]  # triples of shire, page and lines
    served: Annotated[Words, MAX_SHIRES]  # how many requests each shire has made in this launch
    served_shires: int  # a mask of the shires served in this step


COPY_BYTES = WORD
PAGE_BYTES = size_of(HomePage)


@routine
def open_home(home: Home, link: Link, pool: ExtentPool, dram_bytes: int) -> None:
    home.link, home.pool = link, pool
    open_table(home.copies, (DRAM_PLACE + dram_bytes) >> 16, COPY_BYTES)
    open_table(home.pages, (DRAM_PLACE + dram_bytes) >> 12, PAGE_BYTES)


@routine
def drop_changes(home: Home) -> None:
    """Let go of what an abandoned run has written."""
    for n in range(1, length(home.copied), 2):
        add_users(home.pool, Words(home.copied.data.pointer + n * WORD), 1, -1)
    home.copied.used = 0


@routine
def reset_home(home: Home) -> None:
    drop_changes(home)
    clear_table(home.copies)
    clear_table(home.pages)
    fill(home.served.pointer, 0, MAX_SHIRES * WORD)
    home.changed_pages.used = home.fetches.used = home.served_shires = 0


@routine
def close_home(home: Home) -> None:
    drop_changes(home)
    close_table(home.copies)
    close_table(home.pages)
    release(home.copied)
    release(home.changed_pages)
    release(home.fetches)


def take_changes(home: Home) -> Extents:
    """Hand over the extents that were written, once the launch is over."""
    if not home.copied.used:
        return NO_EXTENTS
    numbers, extents = contents(home.copied).view(np.int64).reshape(-1, 2).T.copy()
    home.copied.used = 0
    return Extents(numbers, extents)


@inlined
def at_home(home: Home, place: int) -> int:
    """Return a pointer to the current value of a place."""
    entry = find(home.copies, place >> 16)
    if entry and Words(entry)[0]:
        return Words(entry)[0] + (place & EXTENT - 1)
    return in_image(home.image, place)


@separate
def _copy_extent(home: Home, place: int) -> int:
    extent = duplicate(home.pool, in_image(home.image, place & -EXTENT))
    push(home.copied, place >> 16)
    push(home.copied, extent)
    return home.pool.zeros + extent


@inlined
def _writable(home: Home, place: int) -> int:
    entry = Words(enter(home.copies, place >> 16))
    if not entry[0]:
        entry[0] = _copy_extent(home, place)
    return entry[0] + (place & EXTENT - 1)


@inlined
def _note_change(home: Home, place: int, writer: int) -> bool:
    """Plan a notice of the change if any shire may have the line, and tell whether one may.

    Every shire may have the service's lines, which it reads from the image.
    """
    page = HomePage(enter(home.pages, place >> 12))
    if not page.has_readers and home.link.node != SERVICE:
        return False
    if not page.changed:
        push(home.changed_pages, place & -PAGE)
        page.writer = writer
    elif page.writer != writer:
        page.writer = NO_SHIRE
    page.changed |= line_bit(place)
    return True


@inlined
def write_home(home: Home, line: int, source: int, mask: int, writer: int) -> bool:
    if mask == ALL_BYTES:
        copy(_writable(home, line), source, LINE)
    else:
        merge_line(_writable(home, line), source, mask)
    return _note_change(home, line, writer)


@inlined
def may_have_readers(home: Home, place: int) -> bool:
    """Tell whether another shire has read this page of an L2SCP."""
    page = HomePage(find(home.pages, place >> 12))
    return page.pointer != 0 and page.has_readers != 0


@routine
def write_home_word(home: Home, place: int, size: int, value: int) -> bool:
    write_word(_writable(home, place), size, value)
    return _note_change(home, place, NO_SHIRE)


@inlined
def atomic_tag(operation: int, size: int) -> int:
    return operation << 12 | size << 16


@inlined
def _atomic_size(message: Message) -> int:
    return bits(tag_of(message), 16, 4)


@inlined
def _word_after(message: Message, old: int) -> int:
    """Return what an ATOMIC message makes of the word that it finds."""
    return combine(bits(tag_of(message), 12, 4), old, message.detail, Words(payload_of(message))[0])


@routine
def apply_to_copy(line: int, kind: int, message: Message) -> None:
    """Do to a copy of a line what serving the message would do to the home's own."""
    if kind == Kind.WRITE:
        merge_line(line, payload_of(message), message.detail)
    elif kind == Kind.ATOMIC:
        word, size = line + (message.subject & LINE - 1), _atomic_size(message)
        write_word(word, size, _word_after(message, read_word(word, size)))


@routine
def _serve_atomic(home: Home, message: Message) -> bool:
    tag, place, size = tag_of(message), message.subject, _atomic_size(message)
    old = read_word(at_home(home, place), size)
    new = _word_after(message, old)
    if new != old or not tag & QUIET_IF_SAME:
        write_home_word(home, place, size, new)
    if tag & WANTS_REPLY:
        send(home.link, source_of(message), Kind.REPLY, bits(tag, 0, 9), place, old, 0)
    return new != old


@inlined
def serve(home: Home, message: Message) -> bool:
    """Serve a request, and tell whether memory may have changed. An empty fetch asks for an ACK."""
    kind, shire = kind_of(message), source_of(message)
    home.served[shire] += 1
    home.served_shires |= 1 << shire
    if kind != Kind.FETCH and tag_of(message) & QUIET_IF_SAME:
        # The writer may be asleep, and only a notice tells it that its loop changes something.
        HomePage(enter(home.pages, message.subject >> 12)).has_readers = True
    if kind == Kind.WRITE:
        line, data, mask = message.subject, payload_of(message), message.detail
        if tag_of(message) & QUIET_IF_SAME and not compare_lines(at_home(home, line), data) & mask:
            return False
        write_home(home, line, data, mask, shire)
        return True
    if kind == Kind.ATOMIC:
        return _serve_atomic(home, message)
    if message.detail:
        push(home.fetches, shire)
        push(home.fetches, message.subject)
        push(home.fetches, message.detail)
    return False


@routine
def _send_lines(home: Home, shire: int, page: int, lines: int) -> None:
    HomePage(enter(home.pages, page >> 12)).has_readers = True
    source = at_home(home, page)
    target = send(home.link, shire, Kind.LINES, 0, page, lines, count_bits(lines) * LINE)
    while lines:
        copy(target, source + lowest_bit(lines) * LINE, LINE)
        target += LINE
        lines &= lines - 1


@routine
def end_home_step(home: Home) -> None:
    """Send notices, then fetched lines, then ACKs: the order in which they will arrive."""
    for n in range(length(home.changed_pages)):
        place = home.changed_pages.data[n]
        page = HomePage(find(home.pages, place >> 12))
        send(home.link, EVERY_SHIRE, Kind.NOTICE, page.writer, place, page.changed, 0)
        page.changed = 0
    fetches = home.fetches.data
    for n in range(0, length(home.fetches), 3):
        _send_lines(home, fetches[n], fetches[n + 1], fetches[n + 2])
    while home.served_shires:
        shire = lowest_bit(home.served_shires)
        home.served_shires &= home.served_shires - 1
        send(home.link, shire, Kind.ACK, 0, 0, home.served[shire], 0)
    home.changed_pages.used = home.fetches.used = 0
