"""Backward liveness over a control-flow graph."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import TypeVar

Place = TypeVar("Place")


def live_after(
    successors: Sequence[Sequence[int]],
    live_before: Callable[[int, frozenset[Place]], frozenset[Place]],
) -> list[frozenset[Place]]:
    """What is live after each node, given what a node needs before it for what is live after."""
    before: list[frozenset[Place]] = [frozenset()] * len(successors)
    after = before.copy()
    changed = True
    while changed:
        changed = False
        for node in reversed(range(len(successors))):
            after[node] = frozenset().union(*(before[later] for later in successors[node]))
            needed = live_before(node, after[node])
            changed |= needed != before[node]
            before[node] = needed
    return after
