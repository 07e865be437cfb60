"""Finds the loop in which a hart waits: the outermost one that no count of its own will end."""

import functools
from collections import defaultdict
from collections.abc import Iterable
from typing import NamedTuple

from etdist.check.cycles import LoopStep, memory_operand
from etdist.check.polls import ValueFlow
from etdist.report.stopped import StoppedJob
from shires.inspection import HartReport
from shires.isa import size_of
from shires.isa.csrs import Csr
from shires.translate.effects import effects_of
from shires.translate.frames import is_call
from shires.translate.regions import Text, csr_of

TENSOR_WORK = (Csr.TENSOR_LOAD, Csr.TENSOR_FMA, Csr.TENSOR_STORE, Csr.TENSOR_REDUCE)
CALLER_SAVED = {1, *range(5, 8), *range(10, 18), *range(28, 32)}
LONGEST_POLL = 24  # instructions

Graph = dict[int, list[int]]  # from each pc to those that may follow it


class WaitingLoop(NamedTuple):
    head: int  # its lowest pc
    callers: tuple[int, ...]
    steady: tuple[int, ...]  # the registers that it does not write, unless the hart is in a callee


def _successors(text: Text, pc: int) -> list[int]:
    if (bits := text.fetch(pc)) is None:
        return []
    distances = [size_of(bits)] if is_call(bits) else effects_of(bits).successors
    return [pc + each for each in distances or ()]


def _reach(graph: Graph, starts: Iterable[int]) -> set[int]:
    reached, pending = set[int](), list(starts)
    while pending:
        if (pc := pending.pop()) in graph and pc not in reached:
            reached.add(pc)
            pending += graph[pc]
    return reached


def _loop_around(graph: Graph, pc: int) -> Graph:
    """The part that lies on the cycles through this pc."""
    sources = defaultdict(list)
    for source in _reach(graph, graph.get(pc, ())):
        for target in graph[source]:
            sources[target].append(source)
    return {each: graph[each] for each in _reach(sources, sources.get(pc, ())) if each in graph}


def _is_work(bits: int) -> bool:
    computes = not memory_operand(bits) and any(r.file == "f" for r in effects_of(bits).inputs)
    return computes or csr_of(bits) in TENSOR_WORK


def _only_polls(steps: list[LoopStep], flow: ValueFlow, graph: Graph) -> bool:
    """Whether a counted loop is a short wait for a word, which gives up after some tries."""
    counters = flow.counters()
    if len(steps) > LONGEST_POLL or any(each.origins & counters for _, each in flow.addresses):
        return False
    exits = (test for step, test in flow.tests if not graph.keys() >= set(graph[step.pc]))
    return any(test.loads and not test.origins & counters for test in exits)


@functools.lru_cache(maxsize=1024)
def _uncounted_loop(text: Text, pc: int) -> list[LoopStep] | None:
    """It is empty if only counted loops lie around this pc, and None if the innermost does work."""
    graph, pending = Graph(), [pc]
    while pending:
        if (each := pending.pop()) not in graph:
            graph[each] = _successors(text, each)
            pending += graph[each]
    steps: list[LoopStep] = []
    while graph := _loop_around(graph, pc):
        steps = [LoopStep(each, text.fetch(each) or 0) for each in sorted(graph)]
        flow = ValueFlow(steps * 2)
        counters = flow.counters()
        tests = {step.pc for step, test in flow.tests if test.origins & counters}
        if not (counted := {each for each in tests if not graph.keys() >= set(graph[each])}):
            break
        if _only_polls(steps, flow, graph):
            break
        # Without its exits a counted loop is gone, and the loops inside it remain.
        graph = {each: targets for each, targets in graph.items() if each not in counted}
    if any(_is_work(step.bits) for step in steps):
        return None
    return steps if graph else []


def waiting_loop(stopped: StoppedJob, hart: HartReport) -> WaitingLoop | None:
    callers = stopped.callers(hart)
    loops = [_uncounted_loop(stopped.text, pc) for pc in (hart.pc, *callers)]
    if None in loops or not any(loops):
        return None
    depth, steps = [(depth, steps) for depth, steps in enumerate(loops) if steps][-1]
    written = {r.number for step in steps for r in effects_of(step.bits).outputs if r.file == "x"}
    if any(is_call(step.bits) for step in steps):
        written |= CALLER_SAVED
    steady = [value for number, value in enumerate(hart.x) if number not in written]
    return WaitingLoop(steps[0].pc, tuple(callers[depth:]), () if depth else tuple(steady))
