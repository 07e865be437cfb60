"""Finds a hart whose stack ran into one that another hart still needed."""

import bisect
from collections.abc import Iterator, Sequence
from itertools import pairwise
from typing import NamedTuple

from memsys.addresses import DRAM_BASE, LINE, OWN_SCP, SCP_BITS, scp_shire
from memsys.state import HARTS_PER_SHIRE
from shires.inspection import StackUse
from shires.state import BRIEF_TURN, FOLLOWED_STACK_LINES


class Overflow(NamedTuple):
    intruder: StackUse
    victim: StackUse

    @property
    def is_shared(self) -> bool:
        """Whether start-up code gave both harts the same stack."""
        return self.intruder.top == self.victim.top


def _in_place(stack: StackUse) -> StackUse:
    """Harts of different shires may reach different scratchpads through the same address."""
    if stack.top < DRAM_BASE and scp_shire(stack.top - 1) == OWN_SCP:
        return stack._replace(top=stack.top + (stack.hart // HARTS_PER_SHIRE - OWN_SCP << SCP_BITS))
    return stack


def _stored_lines(stack: StackUse) -> int:
    """A mask that counts down from the top. All lines that were too deep to follow count."""
    followed = min(stack.line_count, FOLLOWED_STACK_LINES)
    return stack.lines | (1 << stack.line_count) - (1 << followed)


def _below(stacks: Sequence[StackUse], index: int) -> Iterator[StackUse]:
    """The stacks whose tops this one reached. They are sorted from the top down."""
    end = bisect.bisect_left(stacks, -stacks[index].bottom, key=lambda each: -each.top)
    return (stacks[each] for each in range(index + 1, end))


def _was_live(victim: StackUse, intruder: StackUse) -> bool:
    if victim.hart // HARTS_PER_SHIRE == intruder.hart // HARTS_PER_SHIRE:
        return victim.busy_at > intruder.deepened_at
    return victim.retired > intruder.retired_when_deepened + BRIEF_TURN


def find_overflows(uses: Sequence[StackUse]) -> list[Overflow]:
    """One for each hart that stored to a line which a live hart used as its stack."""
    stacks = sorted(map(_in_place, uses), key=lambda each: (-each.top, each.hart))
    overflows = []
    strays = {a.hart for a, b in pairwise(stacks) if b.top > a.bottom}
    for index, intruder in enumerate(stacks):
        lines = _stored_lines(intruder) if intruder.hart in strays else 0
        for victim in _below(stacks, index):
            distance = (intruder.top - 1) // LINE - (victim.top - 1) // LINE
            # Harts that all overflow do so side by side on a card, however short their turns here.
            is_live = victim.hart in strays or _was_live(victim, intruder)
            if is_live and lines >> distance & _stored_lines(victim):
                overflows.append(Overflow(intruder, victim))
                break
    return sorted(overflows, key=lambda each: each.intruder.hart)
