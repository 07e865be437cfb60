"""Fast local barriers and credit counters."""

from memsys.observation import Observed, tell
from memsys.ports import give_way, note_poll, park, wake
from memsys.state import Wait
from noc.dice import pick
from noc.messages import EVERY_SHIRE, Kind, send
from noc.native.primitives import bits, lowest_bit
from noc.native.routines import inlined, routine
from shires.stacks import note_busy
from shires.state import HartState, ShireState, TensorError
from shires.tensor.queue import land_what_can
from shires.tensor_errors import set_tensor_error


@routine
def set_barrier(shire: ShireState, barrier: int, count: int) -> None:
    shire.barriers[barrier] = count & 255
    shire.memory.changes += 1
    if shire.has_barrier_readers:
        shire.has_barrier_readers = False
        send(
            shire.link, EVERY_SHIRE, Kind.NOTICE, 0, 0, 0, 0
        )  # it names no lines, and only wakes them


@routine
def join_barrier(hart: HartState, value: int) -> bool:
    """Tell whether this hart is the last to arrive. It never waits."""
    shire, barrier, join = hart.shire, bits(value, 0, 5), hart.port.pc << 13 | bits(value, 0, 13)
    arrived, is_last = shire.barriers[barrier], shire.barriers[barrier] == bits(value, 5, 8)
    tell(hart.port, Observed.BARRIER, 0, arrived, is_last, value)
    previous = shire.last_joins[barrier]
    if arrived and previous and bits(previous ^ join, 0, 13) and not shire.clash[0]:
        shire.clash[0], shire.clash[1] = previous, join
    shire.last_joins[barrier], hart.last_join = join, 0 if is_last else join
    set_barrier(shire, barrier, 0 if is_last else arrived + 1)
    return is_last


@routine
def give_credits(shire: ShireState, thread: int, counter: int, minions: int) -> None:
    minions = bits(minions, 0, 32)
    shire.memory.changes += 1
    while minions:
        hart = shire.harts[2 * lowest_bit(minions) + thread]
        minions &= minions - 1
        hart.credits[counter] = hart.credits[counter] + 1 & 0xFFFF
        if not hart.credits[counter]:
            set_tensor_error(hart, TensorError.CREDIT_OVERFLOW, 0)
        if hart.port.waits_for == Wait.CREDIT:
            note_busy(hart)
        wake(hart.port, Wait.CREDIT)


@inlined
def holds_credits(shire: ShireState) -> bool:
    """Tell whether, in a free run, this step's outbox has credits for other shires."""
    return shire.link.span != 0 and shire.link.kinds >> Kind.ESR_WRITE & 1 != 0


@routine
def take_credit(hart: HartState, value: int) -> None:
    counter = value & 1
    if hart.credits[counter] and holds_credits(hart.shire):
        give_way(hart.port)  # or what it writes next would leave with them
    if hart.queued and not hart.credits[counter]:
        # What was not awaited lands late, but it does land.
        for _ in range(pick(hart.port.memory.dice, 8)):
            give_way(hart.port)
        land_what_can(hart)
    while not hart.credits[counter]:
        park(hart.port, Wait.CREDIT, counter)
    hart.credits[counter] -= 1
    hart.last_join, hart.port.may_be_ahead = 0, hart.shire.link.span != 0
    tell(hart.port, Observed.TOOK_CREDIT, 0, 0, 0, counter)


@routine
def read_credits(hart: HartState) -> int:
    note_poll(hart.port, 0)
    tell(hart.port, Observed.COUNTED_CREDITS, 0, 0, 0, 0)
    return hart.credits[0] | hart.credits[1] << 16


@routine
def await_interrupt(hart: HartState) -> None:
    park(hart.port, Wait.INTERRUPT, 0)
