"""What tensor and cache operations do to memory when they land."""

from memsys.access import Cause, Level
from memsys.addresses import (
    ABSENT,
    ALL_BYTES,
    DRAM_SHIFT,
    LINE,
    SCP_BASE,
    SCP_BITS,
    USER_DRAM,
    byte_mask,
    locate,
)
from memsys.cache.cache_ops import let_others_catch_up, prefetch_line, push_down, try_to_evict
from memsys.cache.l1 import MISSING, read_through_l2, set_soft_lock, zero_line
from memsys.cache.l2 import PIECE, coalesce, read_line, use_line
from memsys.lapses import check_read, check_write, room_at
from memsys.observation import Act, Path, note_access
from memsys.ports import end_hart, protect_code
from memsys.transport.view import fetch_ahead, let_readers_finish, read_below_l2, write_below_l2
from noc.native.primitives import bits, copy, highest_bit, lowest_bit, signed
from noc.native.routines import external, inlined, routine, separate
from shires.isa.csrs import Csr
from shires.l1_control import is_locked
from shires.probes.routines import probe_row
from shires.probes.state import Touch
from shires.state import SCRATCHPAD_LINES, HartState, TensorError
from shires.tensor_errors import set_tensor_error

_arrange = external("tensor_arrange", 4)

INTERLEAVE8, INTERLEAVE16, TRANSPOSE8 = 1, 2, 5


@inlined
def line_address(value: int) -> int:
    return signed(value, 48) & -LINE


@inlined
def interleaved_lines(transform: int) -> int:
    """Return how many lines of memory an interleaving load reads for each row."""
    return 4 if transform == INTERLEAVE8 else 2


@inlined
def is_tenb(control: int) -> bool:
    return bool(control >> 52 & 1)


@inlined
def _probe(hart: HartState, address: int, touch: int, nbytes: int) -> None:
    if hart.shire.code.probes:
        probe_row(hart, touch, address, nbytes)


@inlined
def _place(hart: HartState, address: int, touch: int, nbytes: int) -> int:
    """Return an address's place. A negative one means a fault, which ends the operation quietly."""
    memory = hart.port.memory
    _probe(hart, address, touch, nbytes)
    place = locate(memory.geometry, memory.index, address)
    if place < 0:
        if place == ABSENT:
            end_hart(hart.port, Cause.BUS_ERROR, address)
        set_tensor_error(hart, TensorError.MEMORY_FAULT, address)
    return place


@separate
def _fetch_rows(hart: HartState, address: int, stride: int, rows: int) -> None:
    """Ask for all the rows at once, so that they cost one round trip."""
    memory = hart.port.memory
    while rows:
        place = locate(memory.geometry, memory.index, address + lowest_bit(rows) * stride)
        rows &= rows - 1
        if place >= 0:
            fetch_ahead(memory, place)


@inlined
def _read_rows(
    hart: HartState, address: int, stride: int, rows: int, target: int, first: int, wrap: int
) -> int:
    """Read row n into line (first + n) % wrap of `target`. Return the rows that a fault left."""
    if _lie_in_one_buffer(hart, address, stride, rows):
        return _copy_rows(hart, address, stride, rows, target, first, wrap, True)
    return _copy_rows(hart, address, stride, rows, target, first, wrap, False)


@inlined
def _lie_in_one_buffer(hart: HartState, address: int, stride: int, rows: int) -> bool:
    """Tell whether the rows need no tests, one by one."""
    memory = hart.port.memory
    if hart.shire.code.probes or stride < 0 or address < USER_DRAM:
        return False
    return room_at(memory, address + DRAM_SHIFT) > highest_bit(rows | 1) * stride


@inlined
def _copy_rows(
    hart: HartState,
    address: int,
    stride: int,
    rows: int,
    target: int,
    first: int,
    wrap: int,
    are_good: bool,
) -> int:
    port, memory = hart.port, hart.port.memory
    while rows:
        n = lowest_bit(rows)
        place = address + n * stride + DRAM_SHIFT
        if not are_good:
            place = _place(hart, address + n * stride, Touch.READ, LINE)
            if place < 0:
                break
            check_read(port, place, LINE)
        source = use_line(memory, place, 0) if are_good else read_line(memory, place)
        if not source:
            _fetch_rows(hart, address, stride, rows)
            source = read_through_l2(port, place)
        copy(target + (first + n - (wrap if first + n >= wrap else 0)) * LINE, source, LINE)
        note_access(port, Path.L2 | Act.READ | Act.TENSOR, place, LINE, source, source)
        rows &= rows - 1
    return rows


@routine
def _load_arranged(hart: HartState, control: int, stride: int, rows: int) -> None:
    transform, minion, wanted = bits(control, 59, 3), hart.minion, 0
    per_row = interleaved_lines(transform)
    if transform >= TRANSPOSE8:
        wanted = byte_mask(0, LINE >> transform - TRANSPOSE8)
    else:
        for n in range(bits(control, 0, 4) + 1):
            wanted |= (rows >> n & 1) * ((1 << per_row) - 1) << n * per_row
    unread = _read_rows(
        hart, line_address(control), stride, wanted, minion.to_arrange.pointer, 0, LINE
    )
    if unread:
        rows &= 0 if transform >= TRANSPOSE8 else (1 << lowest_bit(unread) // per_row) - 1
    _arrange(control, rows, minion.to_arrange.pointer, minion.scratchpad.pointer)


@inlined
def counted_rows(control: int, rows: int) -> int:
    return bits(rows, 0, bits(control, 0, 4) + 1)


@routine
def land_load(hart: HartState, control: int, x31: int, rows: int) -> None:
    target, first = hart.minion.scratchpad.pointer, bits(control, 53, 6) % SCRATCHPAD_LINES
    if is_tenb(control):
        target, first = target + SCRATCHPAD_LINES * LINE, 0
    elif bits(control, 59, 3):
        _load_arranged(hart, control, line_address(x31), rows)
        return
    address, stride = line_address(control), line_address(x31)
    _read_rows(hart, address, stride, counted_rows(control, rows), target, first, SCRATCHPAD_LINES)


@inlined
def first_target(control: int) -> int:
    """Return the line of the L2 scratchpad at which a load into it starts."""
    return bits(control, 48, 15) << 2 | bits(control, 4, 2)


@routine
def land_scratchpad_load(hart: HartState, control: int, x31: int, rows: int) -> None:
    port, memory = hart.port, hart.port.memory
    address, stride, count = line_address(control), line_address(x31), bits(control, 0, 4) + 1
    first = first_target(control)
    _fetch_rows(hart, address, stride, counted_rows(control, rows))
    for n in range(count):
        if rows >> n & 1:
            place, offset = _place(hart, address + n * stride, Touch.READ, LINE), (first + n) * LINE
            if place < 0:
                return
            if offset >= memory.geometry.scp_bytes:
                end_hart(port, Cause.BUS_ERROR, offset)
            check_read(port, place, LINE)
            target = memory.index << SCP_BITS | offset
            _probe(hart, SCP_BASE + target, Touch.WRITE, LINE)
            copy(port.line.pointer, read_below_l2(port, place), LINE)
            note_access(port, Path.HOME | Act.READ | Act.TENSOR, place, LINE, 0, port.line.pointer)
            note_access(
                port, Path.HOME | Act.WRITE | Act.TENSOR, target, LINE, 0, port.line.pointer
            )
            write_below_l2(memory, target, port.line.pointer, ALL_BYTES, False)


@inlined
def is_from_scratchpad(control: int) -> bool:
    return bool(control >> 48 & 1)


@inlined
def store_row_bytes(control: int) -> int:
    return LINE if is_from_scratchpad(control) else (bits(control, 55, 2) + 1) * PIECE


@routine
def land_store(hart: HartState, control: int, x31: int) -> None:
    """Write out the rows in `minion.to_store`, each of which is at the start of a line there."""
    nbytes = store_row_bytes(control)
    alignment = LINE if is_from_scratchpad(control) else PIECE
    start, stride = signed(control, 48) & -alignment, signed(x31, 48) & -alignment
    for n in range(bits(control, 51, 4) + 1):
        address = start + n * stride & -nbytes
        place = _place(hart, address, Touch.WRITE, nbytes)
        if place < 0:
            return
        protect_code(hart.port, address, nbytes)
        check_write(hart.port, place, nbytes)
        let_readers_finish(hart.port, place)
        coalesce(hart.port, place, hart.minion.to_store.pointer + n * LINE, nbytes)


@routine
def land_cache_op(hart: HartState, csr: int, control: int, x31: int, rows: int) -> None:
    port, level, count = hart.port, bits(control, 58, 2), bits(control, 0, 4) + 1
    first, stride = line_address(control), line_address(x31)
    # Kernels evict their inputs on every hart before they read them.
    is_usual = csr == Csr.EVICT_VA and level >= Level.L3 and not bits(~rows, 0, count)
    is_usual = is_usual and (stride == LINE or count == 1)
    is_usual = is_usual and _lie_in_one_buffer(hart, first, LINE, 1 << count - 1)
    if is_usual and try_to_evict(port, first, count):
        return
    touch = Touch.READ | Touch.WRITE * (csr != Csr.PREFETCH_VA)
    for n in range(count):
        if rows >> n & 1:
            address = first + n * stride
            place = _place(hart, address, touch, LINE)
            if place < 0:
                return
            if csr == Csr.PREFETCH_VA:
                prefetch_line(port, address, place, level)
            elif csr == Csr.LOCK_VA:
                zero_line(port, address, place, MISSING)
                set_soft_lock(port.l1, address, True)
            elif csr == Csr.UNLOCK_VA:
                set_soft_lock(port.l1, address, False)
            elif not is_locked(port.l1, address):
                if port.may_be_ahead:
                    let_others_catch_up(port, address)
                push_down(port, port, address, place, level, csr == Csr.FLUSH_VA)
