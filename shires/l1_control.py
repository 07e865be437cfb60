"""A minion's L1 as a whole: its modes, and operations by set and way."""

from memsys.access import Level
from memsys.addresses import LINE, NO_LINE, locate
from memsys.cache.cache_ops import push_down
from memsys.cache.l1 import MISSING, evict_l1, find_slot, first_slot, reset_l1, zero_line
from memsys.lapses import note_lapse
from memsys.state import L1, NOT_JUST_POLLS, WAYS, Lapse, Port
from noc.native.primitives import bits, count_bits, fill, lowest_bit
from noc.native.routines import inlined, routine
from shires.state import SCRATCHPAD_LINES, HartState, L1Mode, TensorError
from shires.tensor_errors import set_tensor_error

SETS = 16
USER_CONTROL_BITS = 0x7DC


@inlined
def mode_of(hart: HartState) -> int:
    return hart.minion.cache_control & 3


@inlined
def sibling(hart: HartState, thread: int) -> Port:
    return hart.shire.harts[hart.port.index & -2 | thread].port


@routine
def _drop_lines(hart: HartState, l1: L1, sets: int, is_shared: bool, needs_slow_path: bool) -> None:
    if l1.dirty:
        place = l1.places[lowest_bit(l1.dirty)]
        note_lapse(hart.port, Lapse.DROPPED_LINES, place, count_bits(l1.dirty))
    reset_l1(l1, sets, is_shared, needs_slow_path)


@routine
def set_mode(hart: HartState, mode: int) -> None:
    """Change the L1's mode. Hart 0 loses its lines, as does hart 1 if the L1 is or was shared."""
    first, second = sibling(hart, 0), sibling(hart, 1)
    is_shared = mode == L1Mode.SHARED
    needs_slow_path = is_shared or hart.port.memory.is_observed != 0
    if is_shared or mode_of(hart) == L1Mode.SHARED:
        _drop_lines(hart, second.own_l1, 2, False, needs_slow_path)
    sets = SETS if is_shared else 8 if mode == L1Mode.SPLIT else 2
    _drop_lines(hart, first.own_l1, sets, is_shared, needs_slow_path)
    first.polled_count = second.polled_count = NOT_JUST_POLLS
    first.l1, second.l1 = first.own_l1, first.own_l1 if is_shared else second.own_l1
    fill(hart.minion.scratchpad.pointer, 0, SCRATCHPAD_LINES * LINE)
    hart.minion.cache_control = hart.minion.cache_control & ~3 | mode


@routine
def write_cache_control(hart: HartState, value: int) -> None:
    mode = mode_of(hart)
    if not hart.port.index & 1 and mode != L1Mode.SHARED and (mode ^ value) & 2:
        set_mode(hart, mode ^ 2)
    hart.minion.cache_control = mode_of(hart) | value & USER_CONTROL_BITS


@routine
def evict_both_l1s(hart: HartState) -> None:
    evict_l1(sibling(hart, 0))
    evict_l1(sibling(hart, 1))


@routine
def _owner_of_set(hart: HartState, physical_set: int) -> Port:
    """Return the port whose L1 has this set, or a null one if the set is unused or scratchpad."""
    mode = mode_of(hart)
    if mode != L1Mode.SHARED and physical_set >= 14:
        return sibling(hart, 1)
    if mode == L1Mode.SCRATCHPAD:
        return sibling(hart, 0) if physical_set >= 12 else Port(0)
    return sibling(hart, 0) if mode == L1Mode.SHARED or physical_set < 8 else Port(0)


@routine
def push_way(hart: HartState, physical_set: int, way: int, level: int, keeps_copy: bool) -> None:
    owner = _owner_of_set(hart, physical_set)
    if owner.pointer and level != Level.L1:
        slot = first_slot(owner.l1, physical_set * LINE) + way
        if owner.l1.lines[slot] != NO_LINE and (keeps_copy or not owner.l1.locked >> slot & 1):
            address, place = owner.l1.lines[slot], owner.l1.places[slot]
            push_down(hart.port, owner, address, place, level, keeps_copy)


@routine
def push_ways(hart: HartState, control: int, keeps_copies: bool) -> None:
    position = bits(control, 6, 2) * SETS + bits(control, 14, 4)
    for n in range(bits(control, 0, 4) + 1):
        if control >= 0 or hart.tensor_mask >> n & 1:
            physical_set, way = bits(position + n, 0, 4), bits(position + n, 4, 2)
            push_way(hart, physical_set, way, bits(control, 58, 2), keeps_copies)


@inlined
def is_locked(l1: L1, address: int) -> bool:
    slot = find_slot(l1, address) if l1.locked else MISSING
    return slot != MISSING and l1.locked >> slot & 1 != 0


@routine
def lock_way(hart: HartState, control: int) -> None:
    port, l1, address = hart.port, hart.port.l1, bits(control, 0, 40) & -LINE
    place = locate(port.memory.geometry, port.memory.index, address)
    first = first_slot(l1, address)
    slot = first + bits(control, 55, 2)
    if place < 0:
        set_tensor_error(hart, TensorError.MEMORY_FAULT, address)
    is_taken = l1.locked >> slot & 1 or is_locked(l1, address)
    if is_taken or count_bits(bits(l1.locked, first, WAYS)) == WAYS - 1:
        set_tensor_error(hart, TensorError.BAD_LOCK, 0)
    elif place >= 0:
        zero_line(port, address, place, slot)
        l1.locked |= 1 << slot
        l1.needs_slow_path = True


@routine
def unlock_way(hart: HartState, control: int) -> None:
    owner = _owner_of_set(hart, bits(control, 6, 4))
    if owner.pointer:
        others = ~(1 << first_slot(owner.l1, control) + bits(control, 55, 2))
        owner.l1.locked &= others
        owner.l1.soft_locked &= others
