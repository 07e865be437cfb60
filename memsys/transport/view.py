"""What a shire knows of the memory below its L2, without a message for each miss.

A line that nobody has changed comes from the launch's image. Notices mark the others stale, and
those are fetched into frames. This is transport, not a cache of the chip: a read never gives a
value older than anything that the shire has heard of.
"""

from memsys.addresses import ALL_BYTES, DRAM_PLACE, LINE, PAGE, SCP_BITS, is_dram, line_bit
from memsys.ports import park
from memsys.state import FRAMES, Frame, Port, ShireMemory, Wait
from memsys.storage.home import at_home, write_home
from memsys.storage.store import in_image
from memsys.transport.requests import home_of, owe_ack, post_write, request
from noc.messages import SERVICE, Kind, Message, payload_of, tag_of
from noc.native.containers import enter, find
from noc.native.primitives import compare_lines, copy, lowest_bit, merge_line
from noc.native.routines import inlined, routine, separate
from noc.native.structs import Struct

READ_AHEAD = 8
ALL_LINES = -1


class ViewPage(Struct):
    stale: int  # a mask of lines
    frame: Frame


@inlined
def is_own(memory: ShireMemory, place: int) -> bool:
    return place >> SCP_BITS == memory.index


@inlined
def peek(memory: ShireMemory, place: int) -> int:
    """Return a pointer to the current value, or 0 if the line must be fetched."""
    if is_own(memory, place):
        return at_home(memory.home, place)
    page = ViewPage(find(memory.pages, place >> 12))
    if page.pointer:
        if page.stale & line_bit(place):
            return 0
        if page.frame.pointer:
            return page.frame.data.pointer + (place & PAGE - 1)
    return in_image(memory.home.image, place) if home_of(memory, place) == SERVICE else 0


@inlined
def is_as_in_image(memory: ShireMemory, line: int) -> bool:
    """Tell whether `peek` would find this line of DRAM in the image."""
    page = ViewPage(find(memory.pages, line >> 12))
    return not page.pointer or not (page.stale & line_bit(line) or page.frame.pointer)


@routine
def _take_frame(memory: ShireMemory, place: int) -> Frame:
    frame = memory.frames[memory.frames_taken & FRAMES - 1]
    while memory.frames_taken >= FRAMES and frame.is_fetching:
        memory.frames_taken += 1
        frame = memory.frames[memory.frames_taken & FRAMES - 1]
    if memory.frames_taken >= FRAMES:
        previous = ViewPage(find(memory.pages, frame.page >> 12))
        previous.stale, previous.frame = ALL_LINES, Frame(0)
    memory.frames_taken += 1
    frame.page = place & -PAGE
    frame.is_fetching = frame.awaited = frame.readers = frame.writers = 0
    return frame


@routine
def _fetch(memory: ShireMemory, place: int) -> Frame:
    page = ViewPage(enter(memory.pages, place >> 12))
    if not page.frame.pointer:
        page.stale, page.frame = ALL_LINES, _take_frame(memory, place)
    frame = page.frame
    if not frame.is_fetching:
        frame.is_fetching, frame.overwritten = True, 0
        memory.frames_fetching += 1
        request(memory, Kind.FETCH, 0, frame.page, page.stale, 0)
    return frame


@routine
def fetch_ahead(memory: ShireMemory, place: int) -> None:
    if memory.frames_fetching < FRAMES // 2 and not peek(memory, place):
        _fetch(memory, place)


@separate
def await_line(port: Port, place: int) -> None:
    """Fetch a line and wait. The hart runs as soon as it comes, before a notice can outdate it."""
    memory = port.memory
    if is_dram(place):
        page = ViewPage(enter(memory.pages, place >> 12))
        before = ViewPage(enter(memory.pages, (place >> 12) - 1))
        if before.frame.pointer and not page.frame.pointer:
            room = memory.geometry.dram_bytes + DRAM_PLACE - place
            for distance in range(PAGE, min(room, READ_AHEAD * PAGE), PAGE):
                fetch_ahead(memory, place + distance)
    frame = _fetch(memory, place)
    frame.awaited |= line_bit(place)
    frame.readers |= 1 << port.index
    memory.is_urgent = True
    park(port, Wait.LINE, place)


@inlined
def read_below_l2(port: Port, place: int) -> int:
    """Return a pointer to the value at the line's home, fetching it if need be."""
    source = peek(port.memory, place)
    while not source:
        await_line(port, place)
        source = peek(port.memory, place)
    return source


@inlined
def let_readers_finish(port: Port, place: int) -> None:
    """Wait to write a line that is being fetched, or many writes could starve its readers."""
    memory = port.memory
    while memory.frames_fetching:
        page = ViewPage(find(memory.pages, place >> 12))
        if not page.pointer or not page.frame.pointer or not page.frame.awaited & line_bit(place):
            return
        page.frame.writers |= 1 << port.index
        park(port, Wait.LINE, place)


@inlined
def mark_stale(memory: ShireMemory, place: int) -> None:
    page = ViewPage(enter(memory.pages, place >> 12))
    page.stale |= line_bit(place)
    if page.frame.pointer:
        page.frame.overwritten |= line_bit(place)


@routine
def _write_own(memory: ShireMemory, line: int, source: int, mask: int) -> None:
    if compare_lines(at_home(memory.home, line), source) & mask:
        memory.changes += 1
    elif memory.writer_spins:
        return
    if write_home(memory.home, line, source, mask, memory.index):
        owe_ack(memory, memory.index)


@inlined
def write_below_l2(memory: ShireMemory, line: int, source: int, mask: int, may_lag: bool) -> None:
    """Post the masked bytes of a line to its home.

    On the chip, a read behind a partial write finds it at the home, among other shires' writes. So
    it must fetch, unless the writer spins: that one's writes must let the shire fall asleep.
    """
    if is_own(memory, line):
        _write_own(memory, line, source, mask)
        return
    post_write(memory, line, source, mask, may_lag)
    page = ViewPage(enter(memory.pages, line >> 12))
    frame = page.frame
    if not frame.pointer:
        page.stale |= line_bit(line)
        return
    merge_line(frame.data.pointer + (line & PAGE - 1), source, mask)
    frame.overwritten |= line_bit(line)
    if mask == ALL_BYTES:
        page.stale &= ~line_bit(line)
    elif not memory.writer_spins:
        page.stale |= line_bit(line)


@inlined
def take_notice(memory: ShireMemory, message: Message) -> None:
    memory.changes += 1
    if tag_of(message) != memory.index:
        ViewPage(enter(memory.pages, message.subject >> 12)).stale |= message.detail


@routine
def take_lines(memory: ShireMemory, message: Message) -> None:
    page = ViewPage(find(memory.pages, message.subject >> 12))
    frame, lines, source = page.frame, message.detail, payload_of(message)
    page.stale &= ~(lines & ~frame.overwritten)
    while lines:
        if not frame.overwritten >> lowest_bit(lines) & 1:
            copy(frame.data.pointer + lowest_bit(lines) * LINE, source, LINE)
        source += LINE
        lines &= lines - 1
    memory.fetched |= frame.readers
    memory.runnable |= frame.writers
    memory.frames_fetching -= 1
    frame.is_fetching = frame.awaited = frame.readers = frame.writers = 0
