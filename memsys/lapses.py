"""Notes lapses: mistakes that a card lets pass in silence. A note never changes a run."""

from memsys.ports import site_of
from memsys.state import MOST_LAPSES, SPAN_HINTS, Lapse, Port, ShireMemory
from noc.native.primitives import GOLDEN_RATIO, is_below
from noc.native.routines import inlined, routine, separate


@separate
def note_lapse(port: Port, kind: int, subject: int, detail: int) -> None:
    """Note a lapse. If it was made at this site before, only add the hart to that note."""
    memory, count, site = port.memory, port.memory.lapse_count, site_of(port)
    memory.link.has_lapses = True
    for n in range(count):
        if memory.lapses[n].pc == site and memory.lapses[n].kind == kind:
            memory.lapses[n].harts |= 1 << port.index
            return
    if count < MOST_LAPSES:
        note = memory.lapses[count]
        note.kind, note.pc, note.subject, note.detail = kind, site, subject, detail
        note.first_hart, note.harts = port.index, 1 << port.index
        memory.lapse_count += 1


@routine
def forget_spans(memory: ShireMemory) -> None:
    for hint in range(SPAN_HINTS):
        memory.span_starts[hint] = memory.span_bytes[hint] = 0


@separate
def _find_room(memory: ShireMemory, place: int, hint: int) -> int:
    low, high = 0, memory.edge_count
    while low < high:
        middle = low + high >> 1
        if memory.edges[middle] <= place:
            low = middle + 1
        else:
            high = middle
    if not low & 1:
        return 0
    memory.span_starts[hint] = memory.edges[low - 1]
    memory.span_bytes[hint] = memory.edges[low] - memory.edges[low - 1]
    return memory.edges[low] - place


@inlined
def _hint_for(place: int) -> int:
    return (place >> 20) * GOLDEN_RATIO >> 26 & SPAN_HINTS - 1


@inlined
def known_room_at(memory: ShireMemory, place: int) -> int:
    """Return what `room_at` does, if that needs no search, and else 0."""
    hint = _hint_for(place)
    offset = place - memory.span_starts[hint]
    return memory.span_bytes[hint] - offset if is_below(offset, memory.span_bytes[hint]) else 0


@inlined
def room_at(memory: ShireMemory, place: int) -> int:
    """Return how many bytes from this place on the kernel may use."""
    room = known_room_at(memory, place)
    return room if room else _find_room(memory, place, _hint_for(place))


@inlined
def check_read(port: Port, place: int, nbytes: int) -> None:
    """Note a read that starts outside every buffer. Wide reads often run over an end harmlessly."""
    if not room_at(port.memory, place):
        note_lapse(port, Lapse.READ_OUTSIDE, place, nbytes)


@inlined
def check_write(port: Port, place: int, nbytes: int) -> None:
    room = room_at(port.memory, place)
    if room < nbytes:
        note_lapse(port, Lapse.WRITE_OUTSIDE, place + room, nbytes - room)
