"""What the timing of tensor loads and cache operations shares. Each unit works alone, in order."""

from memsys.timing.records import SLOTS_EACH, Spent
from memsys.timing.requester import stall
from noc.native.routines import inlined
from shires.state import HartState
from shires.tensor.issue import masked_rows
from shires.tensor.rows import counted_rows
from shires.timing.state import timer_of


@inlined
def rows_of(hart: HartState, control: int) -> int:
    return counted_rows(control, masked_rows(hart, control))


@inlined
def enter_unit(hart: HartState, queue: int) -> None:
    """A unit holds two operations, so the hart waits for the last but one."""
    timer = timer_of(hart)
    stall(timer.me, timer.admissions[queue], Spent.L2)
    for slot in range(queue * SLOTS_EACH, (queue + 1) * SLOTS_EACH):
        timer.admissions[queue] = max(timer.admissions[queue], timer.me.slots[slot])
