"""Proves that no hart will leave its loop: none of them changes a word that another relies on."""

import functools
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain

from etdist.engines.base import ALL_SHIRES, Engine
from etdist.report.stopped import Copies, StoppedJob, value_in
from etdist.report.waits.courses import Access, Course, Slot, course_of
from memsys.access import Level, Scope
from memsys.addresses import LINE
from memsys.state import HARTS_PER_SHIRE, Wait
from noc.messages import NODES, Kind, after, first_in, is_in, kind_of
from noc.native.containers import ByteBuffer
from noc.noc import Noc
from shires.inspection import HartReport, LineCopy
from shires.shire import Shire

MOST_ROUNDS = 4
# Only another hart can end these waits, and not by a plain use of memory.
BLOCKED = (Wait.CREDIT, Wait.COOPERATION, Wait.TRANSFER, Wait.INTERRUPT, Wait.ENDED)
SIGNALS = (Kind.ESR_WRITE, Kind.READY, Kind.REGISTERS, Kind.TICKET)  # a ticket may hide any


def is_blocked(hart: HartReport) -> bool:
    return hart.waits_for in BLOCKED and not hart.is_runnable


def _messages(buffers: Iterable[ByteBuffer]) -> Iterator[tuple[int, int]]:
    for buffer in buffers:
        message = first_in(buffer)
        while is_in(buffer, message):
            yield kind_of(message), message.subject
            message = after(message)


def _in_flight(noc: Noc) -> set[tuple[int, int]]:
    return set(_messages(noc.state.pending[node] for node in range(NODES)))


def _has_begun(shire: Shire) -> bool:
    return not shire.state.is_fresh


def _delayed(shire: Shire) -> set[tuple[int, int]]:
    writes = _messages([shire.state.memory.delayed_writes])
    return {(Kind.WRITE, line) for _, line in writes}


class _Changes:
    """All that can still happen to memory, if every hart keeps to its course."""

    def __init__(self, copies: Copies, courses: Sequence[Course], in_flight: set[Access]) -> None:
        self._copies = copies
        self._writers = defaultdict[int, dict[Access, set[int]]](lambda: defaultdict(set))
        # By the name and the owner of a cache, and a line.
        self._pushed, self._dropped = set[tuple[str, int, int]](), set[tuple[str, int, int]]()
        for write in in_flight:
            self._writers[write.place & -LINE][write].add(-1)
        for course in courses:
            self._add(course)
        self._pushed_lines = {line for _, _, line in self._pushed}
        self._on_the_move = functools.cache(self._find_moving)

    def _add(self, course: Course) -> None:
        hart, shire = course.hart, course.hart.hart // HARTS_PER_SHIRE
        for write in course.writes:
            self._writers[write.place & -LINE][write].add(hart.hart)
        for levels, moves in (course.pushed, self._pushed), (course.dropped, self._dropped):
            moves |= {("L1", hart.l1, line) for line, to in levels.items() if to >= Level.L2}
            moves |= {("L2", shire, line) for line, to in levels.items() if to >= Level.L3}
        accesses = chain(course.reads, course.writes)
        used = {each.place & -LINE for each in accesses if each.scope == Scope.PLAIN}
        in_l1s = self._copies.in_l1s(shire)
        held = {line for line in used if any(c.owner == hart.l1 for c in in_l1s.get(line, ()))}
        if used - held - course.dropped.keys():  # a miss may displace any of its lines
            own = (line for line, its in in_l1s.items() if any(c.owner == hart.l1 for c in its))
            displaced = {("L1", hart.l1, line) for line in chain(own, used)}
            self._pushed |= displaced
            self._dropped |= displaced

    def _in_view(self, hart: HartReport, read: Access) -> Iterator[LineCopy]:
        """The copies that the read may meet, now or once others have moved."""
        line = read.place & -LINE
        for copy in self._copies.on_the_way(hart, line, read.scope):
            yield copy
            if (copy.level, copy.owner, line) not in self._dropped:
                break
        yield from self._on_the_move(line)

    def _find_moving(self, line: int) -> list[LineCopy]:
        """The dirty copies that some hart will write back."""
        copies = self._copies.cached(line) if line in self._pushed_lines else []
        return [c for c in copies if c.is_dirty and (c.level, c.owner, line) in self._pushed]

    def _is_overwritten(self, hart: HartReport, read: Access) -> bool:
        return any(
            write.overlaps(read.place, read.size)
            and write._replace(scope=read.scope) != read
            and not (harts == {hart.hart} and write.scope == read.scope == Scope.PLAIN)
            for write, harts in self._writers[read.place & -LINE].items()
        )

    def doubts(self, course: Course) -> set[Slot]:
        """The words that may not be as the course has assumed."""
        hart, reads = course.hart, [read for read in course.reads if read.value is not None]
        doubtful = [read for read in (*reads, *course.rereads) if self._is_overwritten(hart, read)]
        for read in reads:
            if any(value_in(copy, *read.slot) != read.value for copy in self._in_view(hart, read)):
                doubtful.append(read)
        return {read.slot for read in doubtful}


def waits_for_ever(jobs: Sequence[StoppedJob], engine: Engine, most_steps: int) -> bool:
    """The jobs are all that run, and share their `copies`. A run that works is soon rejected."""
    if not all(engine.on_shires(ALL_SHIRES, _has_begun)):
        return False
    doubted = set[Slot]()

    def assume(read: Access) -> int | None:
        return None if read.slot in doubted else read.value

    courses: dict[int, Course] = {}
    unsettled: Iterable[tuple[StoppedJob, HartReport]] = (
        (job, hart) for job in jobs for hart in job.harts() if not is_blocked(hart)
    )
    job_of = {}
    for _ in range(MOST_ROUNDS):
        for job, hart in unsettled:
            if not (course := course_of(job, hart, assume, most_steps)):
                return False
            courses[hart.hart], job_of[hart.hart] = course, job
        messages = engine.on_noc(_in_flight).union(*engine.on_shires(ALL_SHIRES, _delayed))
        if not courses or any(kind in SIGNALS for kind, _ in messages):
            return False
        sizes: dict[int, int] = {Kind.WRITE: LINE, Kind.ATOMIC: 8}
        in_flight = {Access(at, sizes[k], Scope.GLOBAL, None) for k, at in messages if k in sizes}
        changes = _Changes(jobs[0].copies, list(courses.values()), in_flight)
        doubts = {number: changes.doubts(course) for number, course in courses.items()}
        unsettled = [(job_of[n], courses[n].hart) for n, words in doubts.items() if words]
        if not unsettled:
            return True
        doubted.update(*doubts.values())
    return False
