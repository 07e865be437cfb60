"""Backward liveness over a control-flow graph."""

from __future__ import annotations

from collections import deque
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
    earlier = predecessors(successors)
    # Only a change sends a node round again. Sweeping them all is quadratic in long functions.
    waiting, is_waiting = deque(reversed(range(len(successors)))), [True] * len(successors)
    while waiting:
        node = waiting.popleft()
        is_waiting[node] = False
        after[node] = frozenset().union(*(before[later] for later in successors[node]))
        if (needed := live_before(node, after[node])) != before[node]:
            before[node] = needed
            for other in earlier[node]:
                if not is_waiting[other]:
                    is_waiting[other] = True
                    waiting.append(other)
    return after


def predecessors(successors: Sequence[Sequence[int]]) -> list[list[int]]:
    earlier: list[list[int]] = [[] for _ in successors]
    for node, following in enumerate(successors):
        for later in following:
            earlier[later].append(node)
    return earlier
