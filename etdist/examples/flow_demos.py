"""The demos of the dataflow library."""

from __future__ import annotations

from collections.abc import Callable, Iterator

from etdist.examples import flow_problems
from etdist.examples.demos import DemoLauncher


def pipeline(launcher: DemoLauncher) -> Iterator[str]:
    """A matmul whose reader, compute and writer share circular buffers."""
    yield launcher.solve(flow_problems.pipeline(1024, 1024, 1024))


def splitk(launcher: DemoLauncher) -> Iterator[str]:
    """A matmul with k split between shires, reduced in three ways."""
    for via in flow_problems.WAYS_TO_REDUCE:
        yield launcher.solve(flow_problems.splitk(64, 128, 1024, via))


def scan(launcher: DemoLauncher) -> Iterator[str]:
    """Solve a linear recurrence with an ordered scan."""
    yield launcher.solve(flow_problems.scan(100_000))


def migrate(launcher: DemoLauncher) -> Iterator[str]:
    """Threads move down a tree that is spread over the shires."""
    yield launcher.solve(flow_problems.migrate(1000, levels=10))


FLOW_DEMOS: dict[str, Callable[[DemoLauncher], Iterator[str]]] = {
    demo.__name__: demo for demo in (pipeline, splitk, scan, migrate)
}
