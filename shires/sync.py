"""Fast local barriers and credit counters."""

from memsys.ports import give_way, park, wake
from memsys.state import Wait
from noc.dice import pick
from noc.native.primitives import bits, lowest_bit
from noc.native.routines import routine
from shires.state import Hart, ShireState, TensorError
from shires.tensor.queue import land_what_can


@routine
def join_barrier(hart: Hart, value: int) -> bool:
    """Whether this hart is the last to arrive. It never waits."""
    barriers, barrier = hart.shire.barriers, bits(value, 0, 5)
    is_last = barriers[barrier] == bits(value, 5, 8)
    barriers[barrier] = 0 if is_last else barriers[barrier] + 1 & 255
    hart.port.memory.changes += 1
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
            hart.tensor_error |= TensorError.CREDIT_OVERFLOW
        wake(hart.port, Wait.CREDIT)


@routine
def take_credit(hart: Hart, counter: int) -> None:
    if hart.queued and not hart.credits[counter]:
        # What was not awaited lands late, but it does land.
        for _ in range(pick(hart.port.memory.dice, 8)):
            give_way(hart.port)
        land_what_can(hart)
    while not hart.credits[counter]:
        park(hart.port, Wait.CREDIT, counter)
    hart.credits[counter] -= 1
