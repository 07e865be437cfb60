"""Local and global accesses, which go round the L1."""

from memsys.access import Atomic, Cause, Scope
from memsys.addresses import ESR_BASE, LINE, OWN_SCP, byte_mask, is_dram, scp_shire
from memsys.atomics import combine, only_reads, read_word, write_word
from memsys.cache.l2 import use_line
from memsys.cache.l2_sets import DIRTY
from memsys.lapses import check_read, check_write
from memsys.observation import Act, Path, note_access, tell_of_answer
from memsys.ports import (
    end_hart,
    note_poll,
    note_word,
    place_or_fault,
    port_of,
    protect_code,
    wake,
)
from memsys.state import NOT_JUST_POLLS, Port, ShireMemory, Wait
from memsys.storage.home import QUIET_IF_SAME, WANTS_REPLY, at_home, atomic_tag, write_home_word
from memsys.transport.requests import (
    await_posted_atomics,
    await_replies,
    home_of,
    note_posted_atomic,
    note_store,
    order_signal,
    owe_ack,
    request,
    spin_tag,
)
from memsys.transport.view import (
    await_line,
    is_own,
    let_readers_finish,
    mark_stale,
    read_below_l2,
    write_below_l2,
)
from noc.messages import Kind, Message, tag_of
from noc.native.primitives import bits, compare_lines, copy_small, merge_line, signed
from noc.native.routines import inlined, routine
from noc.native.structs import WORD, Words

POSTED = -1  # stands for the lane of an atomic whose result nobody reads


@inlined
def _aligned_place(port: Port, address: int, size: int, cause: int) -> int:
    if address & size - 1:
        end_hart(port, cause, address)
    return place_or_fault(port, address, cause)


@routine
def _in_l2(port: Port, place: int, dirty: int) -> int:
    line = use_line(port.memory, place & -LINE, dirty)
    while not line:
        await_line(port, place)
        line = use_line(port.memory, place & -LINE, dirty)
    return line + (place & LINE - 1)


@routine
def read_past_l1(port: Port, scope: int, address: int, size: int) -> int:
    """Return a pointer to the bytes that a local or global load reads."""
    place = _aligned_place(port, address, size, Cause.LOAD_FAULT)
    check_read(port, place, size)
    is_local = scope == Scope.LOCAL and is_dram(place)
    source = _in_l2(port, place, 0) if is_local else read_below_l2(port, place)
    note_access(port, (Path.L2 if is_local else Path.HOME) | Act.READ, place, size, source, source)
    return source


@routine
def write_past_l1(port: Port, scope: int, address: int, source: int, size: int) -> None:
    memory, place = port.memory, _aligned_place(port, address, size, Cause.STORE_FAULT)
    protect_code(port, address, size)
    check_write(port, place, size)
    copy_small(port.line.pointer + (place & LINE - 1), source, size)
    mask = byte_mask(place, size)
    if scope == Scope.LOCAL and is_dram(place):
        line = _in_l2(port, place & -LINE, DIRTY)
        memory.changes += compare_lines(line, port.line.pointer) & mask != 0
        note_access(port, Path.L2 | Act.WRITE, place, size, line, source)
        merge_line(line, port.line.pointer, mask)
    else:
        let_readers_finish(port, place)
        note_store(port, home_of(memory, place))
        note_access(port, Path.HOME | Act.WRITE, place, size, 0, source)
        write_below_l2(memory, place & -LINE, port.line.pointer, mask, True)


@inlined
def _note(
    port: Port, act: int, operation: int, size: int, place: int, operand: int, met: int
) -> None:
    """`act` has the path, and WRITE unless the atomic is known to change nothing."""
    if port.memory.is_observed:
        is_load = only_reads(operation, operand)
        is_swap = operation == Atomic.SWAP or not (is_load or act & Act.WRITE)
        act = act & ~Act.WRITE if is_load else act
        act |= Act.SWAP if is_swap else Act.ADD if operation == Atomic.ADD else 0
        Words(port.line.pointer)[0] = operand
        note_access(port, act | Act.ATOMIC | Act.READ, place, size, met, port.line.pointer)


@routine
def _local_atomic(
    port: Port, operation: int, size: int, place: int, operand: int, expected: int
) -> int:
    word = _in_l2(port, place, DIRTY)
    old = read_word(word, size)
    _note(port, Path.L2 | Act.WRITE, operation, size, place, operand, word)
    write_word(word, size, combine(operation, old, operand, expected))
    port.memory.changes += read_word(word, size) != old
    return old


@routine
def _own_scp_atomic(
    port: Port, operation: int, size: int, place: int, operand: int, expected: int
) -> int:
    memory = port.memory
    old = read_word(at_home(memory.home, place), size)
    new = combine(operation, old, operand, expected)
    if new != old:
        memory.changes += 1
        if write_home_word(memory.home, place, size, new):
            owe_ack(memory, memory.index)
            note_posted_atomic(memory, memory.index)
            note_store(port, memory.index)
    return old


@routine
def _remote_atomic(
    port: Port, operation: int, size: int, place: int, operand: int, expected: int, lane: int
) -> None:
    memory = port.memory
    let_readers_finish(port, place)
    if lane == POSTED and operation == Atomic.SWAP:
        write_word(port.line.pointer + (place & LINE - 1), size, operand)
        write_below_l2(memory, place & -LINE, port.line.pointer, byte_mask(place, size), False)
    else:
        tag = atomic_tag(operation, size) | spin_tag(memory)
        if lane != POSTED:
            tag |= WANTS_REPLY | QUIET_IF_SAME | port.index << 3 | lane
            port.replies_due += 1
        Words(request(memory, Kind.ATOMIC, tag, place, operand, WORD))[0] = expected
        mark_stale(memory, place)
    if lane == POSTED:
        note_posted_atomic(memory, home_of(memory, place))
        note_store(port, home_of(memory, place))


@routine
def start_atomic(
    port: Port,
    scope: int,
    operation: int,
    size: int,
    address: int,
    operand: int,
    expected: int,
    lane: int,
) -> None:
    """Send an atomic. After `await_replies`, the old value is in that lane of `port.replies`."""
    memory, place = port.memory, _aligned_place(port, address, size, Cause.STORE_FAULT)
    operand, expected = signed(operand, 8 * size), signed(expected, 8 * size)
    is_read = only_reads(operation, operand)
    if is_read:
        check_read(port, place, size)
    else:
        protect_code(port, address, size)
        check_write(port, place, size)
    if scope == Scope.LOCAL:
        if not is_dram(place):
            end_hart(port, Cause.STORE_FAULT, address)
        port.polled_count = NOT_JUST_POLLS
        port.replies[lane & 7] = _local_atomic(port, operation, size, place, operand, expected)
        return
    if address < ESR_BASE and scp_shire(address) == OWN_SCP:
        end_hart(port, Cause.BUS_ERROR, address)

    # An atomic that changes nothing is answered from the view, so that a spin can be parked.
    if is_read or (address == port.last_noop_atomic and lane != POSTED):
        await_posted_atomics(port)
        old = read_word(read_below_l2(port, place), size)
        if combine(operation, old, operand, expected) == old:
            _note(port, Path.HOME, operation, size, place, operand, 0)
            note_word(port, place, size, old)
            port.replies[lane & 7] = old
            return
    port.polled_count = NOT_JUST_POLLS
    order_signal(port, 1 << home_of(memory, place))
    _note(port, Path.HOME | Act.WRITE, operation, size, place, operand, 0)
    if is_own(memory, place):
        port.replies[lane & 7] = _own_scp_atomic(port, operation, size, place, operand, expected)
    else:
        _remote_atomic(port, operation, size, place, operand, expected, lane)


@routine
def atomic(
    port: Port,
    scope: int,
    operation: int,
    size: int,
    address: int,
    operand: int,
    expected: int,
    is_posted: bool,
) -> int:
    start_atomic(port, scope, operation, size, address, operand, expected, POSTED * is_posted)
    if is_posted:
        return 0
    await_replies(port)
    note_poll(port, address)
    tell_of_answer(port, place_or_fault(port, address, Cause.STORE_FAULT))
    old = port.replies[0]
    new = combine(operation, old, signed(operand, 8 * size), signed(expected, 8 * size))
    port.last_noop_atomic = address if new == old else 0
    return old


@routine
def take_reply(memory: ShireMemory, message: Message) -> None:
    port = port_of(memory, bits(tag_of(message), 3, 6))
    port.replies[bits(tag_of(message), 0, 3)] = message.detail
    port.replies_due -= 1
    if not port.replies_due:
        wake(port, Wait.REPLY)
