"""Finds the length of a spin that is longer than a turn, such as one round a delay loop.

Turns of one length would end at every point of it before they ended at any twice. Turns of random
lengths repeat a point much sooner, and the time between the two is a multiple of the period.
"""

from noc.native.primitives import bits, fill, scramble
from noc.native.routines import inlined, routine
from noc.native.structs import WORD
from shires.state import TURN_ENDS, HartState

FIRST_UNEVEN_TURN = 32
UNEVENNESS_BITS = 11
REPEATS_NEEDED = 3


@inlined
def unevenness(hart: HartState) -> int:
    """Return what to add to a turn's length. Harts that run alike get the same, and stay level."""
    if hart.full_turns < FIRST_UNEVEN_TURN:
        return 0
    return bits(scramble(hart.full_turns), 0, UNEVENNESS_BITS) - (1 << UNEVENNESS_BITS - 1)


@inlined
def _common_divisor(a: int, b: int) -> int:
    while b:
        a, b = b, a % b
    return a


@routine
def seek_period(hart: HartState, state: int) -> None:
    """Look for the period after a turn that ran its full length and showed no spin."""
    hart.full_turns += 1
    if hart.full_turns < FIRST_UNEVEN_TURN:
        return
    if hart.full_turns == FIRST_UNEVEN_TURN:
        fill(hart.end_states.pointer, 0, TURN_ENDS * WORD)
        hart.repeats = hart.divisor = 0
    slot, clock = scramble(state) & TURN_ENDS - 1, hart.port.clock
    if hart.end_states[slot] == state:
        hart.divisor = _common_divisor(clock - hart.end_clocks[slot], hart.divisor)
        hart.repeats += 1
        if hart.repeats == REPEATS_NEEDED:
            hart.period, hart.full_turns = hart.divisor, 0
    hart.end_states[slot], hart.end_clocks[slot] = state, clock
