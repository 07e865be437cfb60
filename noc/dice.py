"""Seeded choices. A roll of 0 means "as usual", and dice without a seed always roll 0."""

from typing import NamedTuple

from noc.native.primitives import bits, count_bits, lowest_bit, scramble
from noc.native.routines import inlined, routine, separate
from noc.native.structs import Struct

ALWAYS = (0, 1 << 62)
NEVER = (0, 0)


class Dice(Struct):
    """A random number generator whose rolls are numbered, so that a replay can repeat them."""

    seed: int
    rolls: int
    # Only rolls numbered in this window count, which is how a failing schedule shrinks.
    first: int
    last: int
    forced: int  # how many choices departed from the usual


class DiceCount(NamedTuple):
    rolls: int
    forced: int

    @classmethod
    def of(cls, dice: Dice) -> "DiceCount":
        return cls(dice.rolls, dice.forced)


@routine
def seed_dice(dice: Dice, seed: int, owner: int, first: int, last: int) -> None:
    dice.seed = scramble(scramble(seed + 1) + owner)
    dice.first, dice.last = first, last
    dice.rolls = dice.forced = 0


@separate
def _roll(dice: Dice, sides: int) -> int:
    dice.rolls += 1
    if not dice.first < dice.rolls <= dice.last:
        return 0
    return bits(scramble(scramble(dice.seed + dice.rolls)), 1, 62) % sides


@inlined
def pick(dice: Dice, sides: int) -> int:
    """Return a number below `sides`."""
    choice = _roll(dice, sides) if dice.last else 0
    if choice:
        dice.forced += 1
    return choice


@inlined
def one_in(dice: Dice, sides: int) -> bool:
    if dice.last == 0 or _roll(dice, sides) != 1:
        return False
    dice.forced += 1
    return True


@routine
def pick_bit(dice: Dice, mask: int) -> int:
    """Return the number of one of the mask's set bits, which without a seed is the lowest."""
    for _ in range(pick(dice, count_bits(mask))):
        mask &= mask - 1
    return lowest_bit(mask)
