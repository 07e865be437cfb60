"""A shire's requests to other homes, and the waits that order them."""

from memsys.addresses import ALL_BYTES, LINE, PAGE, SCP_BITS, is_dram
from memsys.observation import FENCE, Observed, tell
from memsys.ports import park, port_of
from memsys.state import Port, ShireMemory, Wait
from memsys.storage.home import QUIET_IF_SAME
from noc.dice import one_in
from noc.messages import (
    SERVICE,
    Kind,
    after,
    compose,
    first_in,
    is_in,
    payload_of,
    send,
    tag_of,
)
from noc.native.primitives import bits, copy, fill, lowest_bit, merge_line
from noc.native.routines import inlined, routine, separate

MOST_DELAYED_BYTES = 4096


@inlined
def home_of(memory: ShireMemory, place: int) -> int:
    if is_dram(place) or not memory.launched >> (place >> SCP_BITS) & 1:
        return SERVICE
    return place >> SCP_BITS


@inlined
def owe_ack(memory: ShireMemory, home: int) -> None:
    memory.sent[home] += 1
    memory.unacked_homes |= 1 << home


@inlined
def _send(memory: ShireMemory, kind: int, tag: int, place: int, detail: int, nbytes: int) -> int:
    home = home_of(memory, place)
    owe_ack(memory, home)
    return send(memory.link, home, kind, tag, place, detail, nbytes)


@separate
def release_delayed(memory: ShireMemory) -> None:
    message = first_in(memory.delayed_writes)
    while is_in(memory.delayed_writes, message):
        data = _send(memory, Kind.WRITE, tag_of(message), message.subject, message.detail, LINE)
        copy(data, payload_of(message), LINE)
        message = after(message)
    memory.delayed_writes.used = memory.delayed_pages = 0


@inlined
def _filter_bit(place: int) -> int:
    return 1 << bits(place >> 12 ^ place >> 18, 0, 6)


@separate
def _release_if_overlapping(memory: ShireMemory, place: int, span: int) -> None:
    message = first_in(memory.delayed_writes)
    while is_in(memory.delayed_writes, message):
        if message.subject & -span == place & -span:
            release_delayed(memory)
            return
        message = after(message)


@inlined
def request(memory: ShireMemory, kind: int, tag: int, place: int, detail: int, nbytes: int) -> int:
    """Send a request, behind any delayed write to its line, and return where its payload goes."""
    if memory.delayed_pages & _filter_bit(place):
        _release_if_overlapping(memory, place, PAGE if kind == Kind.FETCH else LINE)
    return _send(memory, kind, tag, place, detail, nbytes)


@inlined
def spin_tag(memory: ShireMemory) -> int:
    return QUIET_IF_SAME if memory.writer_spins else 0


@inlined
def post_write(memory: ShireMemory, line: int, source: int, mask: int, may_lag: bool) -> None:
    """Send a write to the line's home. If it `may_lag`, a seed can delay it."""
    if may_lag and memory.delayed_writes.used < MOST_DELAYED_BYTES and one_in(memory.dice, 2):
        memory.delayed_pages |= _filter_bit(line)
        target = compose(memory.delayed_writes, spin_tag(memory) << 32, line, mask, LINE)
    else:
        target = request(memory, Kind.WRITE, spin_tag(memory), line, mask, LINE)
    if mask == ALL_BYTES:
        copy(target, source, LINE)
    else:
        # The other bytes are left over from earlier launches, and a replay compares messages.
        fill(target, 0, LINE)
        merge_line(target, source, mask)


@routine
def note_posted_atomic(memory: ShireMemory, home: int) -> None:
    memory.atomics_sent[home] = memory.sent[home]
    memory.unacked_atomic_homes |= 1 << home


@inlined
def note_store(port: Port, home: int) -> None:
    port.store_homes |= 1 << home
    port.memory.storing_harts |= 1 << port.index


@routine
def _forget_stores(memory: ShireMemory, home: int) -> None:
    """Clear a home that has acknowledged all, or a later fence would await other harts' writes."""
    harts = memory.storing_harts
    while harts:
        port = port_of(memory, lowest_bit(harts))
        harts &= harts - 1
        port.store_homes &= ~(1 << home)
        if not port.store_homes:
            memory.storing_harts &= ~(1 << port.index)


@routine
def take_ack(memory: ShireMemory, home: int, count: int) -> None:
    memory.acked[home] = count
    if count == memory.sent[home]:
        memory.unacked_homes &= ~(1 << home)
        if not memory.delayed_writes.used:
            _forget_stores(memory, home)
    if count >= memory.atomics_sent[home]:
        memory.unacked_atomic_homes &= ~(1 << home)
    memory.runnable |= memory.ack_waiters
    memory.ack_waiters = 0


@separate
def _await_acks(port: Port, homes: int) -> None:
    memory = port.memory
    while homes:
        home = lowest_bit(homes)
        homes &= homes - 1
        goal = memory.sent[home]
        while memory.acked[home] < goal:
            memory.ack_waiters |= 1 << port.index
            memory.is_urgent = True
            park(port, Wait.ACK, home)


@routine
def await_writes(port: Port, homes: int) -> None:
    """Wait until these homes have all that the shire has written to them."""
    if homes & ~(1 << port.memory.index) and port.memory.delayed_writes.used:
        release_delayed(port.memory)
    if homes & port.memory.unacked_homes:
        _await_acks(port, homes)


@routine
def fence(port: Port) -> None:
    await_writes(port, port.store_homes)
    port.store_homes = 0
    tell(port, Observed.WAITED, 0, 0, 0, FENCE)


@routine
def await_cache_ops(port: Port) -> None:
    await_writes(port, port.cache_op_homes)
    port.cache_op_homes = 0


@inlined
def await_posted_atomics(port: Port) -> None:
    if port.memory.unacked_atomic_homes:
        _await_acks(port, port.memory.unacked_atomic_homes)


@inlined
def order_signal(port: Port, in_order_homes: int) -> None:
    """Wait for the writes that must reach their homes ahead of an atomic or a credit.

    Posted atomics always must. On the chip plain writes nearly always do too, and kernels rely on
    that, so only a seed lets the signal overtake them.
    """
    memory = port.memory
    homes = memory.unacked_atomic_homes if memory.is_seeded else memory.unacked_homes
    if homes & ~in_order_homes:
        _await_acks(port, homes & ~in_order_homes)


@routine
def await_notices(port: Port) -> None:
    """Wait for every notice of the writes that the NoC has ordered so far."""
    memory = port.memory
    homes = (memory.launched | 1 << SERVICE) & ~(1 << memory.index)
    for home in range(SERVICE + 1):
        if homes >> home & 1:
            owe_ack(memory, home)
            send(memory.link, home, Kind.FETCH, 0, 0, 0, 0)
    _await_acks(port, homes)


@routine
def await_replies(port: Port) -> None:
    while port.replies_due:
        port.memory.is_urgent = True
        park(port, Wait.REPLY, 0)
