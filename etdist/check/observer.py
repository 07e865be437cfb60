"""The checker as the NoC's observer."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from etdist.check.arena import free_arena, take
from etdist.check.clocks import Clock
from etdist.check.copies import line_at, move, write_at, write_count
from etdist.check.findings import earlier, report
from etdist.check.launches import begin_launch, begin_leg
from etdist.check.ordering import (
    acquire,
    acquire_words,
    agent_of,
    barrier_of,
    count_credits,
    give_credits,
    join_barrier,
    note_wait,
    release_words,
    start_transfer,
    take_credit,
)
from etdist.check.pollers import note_polling, settle_pollers
from etdist.check.reads import check_read
from etdist.check.state import EVENTS, TENSOR_READ, Agent, Checker, Copy, Finding, Line, Problem
from etdist.check.tensors import check_tensor_op, note_tensor_wait
from etdist.check.twins import settle_twins
from etdist.check.visitors import fill_copies, holder_of
from etdist.check.writes import check_write, note_cache_op
from memsys.addresses import DRAM_PLACE, LINE
from memsys.observation import (
    COPY_BITS,
    FENCE,
    OBSERVATION_BYTES,
    Act,
    Observation,
    Observed,
    is_update,
)
from memsys.state import MAX_HARTS
from noc.config import Config
from noc.messages import MAX_SHIRES, close_link
from noc.native.containers import close_table, enter, open_table, release
from noc.native.primitives import calloc, compare_lines, free, lowest_bit
from noc.native.routines import Owner, entry_of, inlined, routine
from noc.native.structs import (
    WORD,
    Bytes,
    Struct,
    Words,
    borrow,
    pointer_to,
    reserve,
    size_of,
)
from noc.noc import Noc
from shires.tensor.queue import TensorEvent

LINE_BYTES, COPY_BYTES, CLOCKS_BYTES = size_of(Line), size_of(Copy), LINE // 4 * size_of(Clock)
LARGEST_KEPT_INBOX = 1 << 20
BUCKETS_FOR_A_LINE = 8
LEAST_BUCKETS = 1 << 13


class Suspect(Struct):
    """A line to watch, with what `Line` says of the same names."""

    place: int
    flags: int
    heard: int
    outside: int
    blank: int
    stack_owner: int


SUSPECT_BYTES = size_of(Suspect)


class Verdict(NamedTuple):
    findings: bytes  # of `Finding`s
    doubts: bytes  # for each suspect, whether it is doubtful


class SeenAccess(NamedTuple):
    """An `Access` to the line at a place."""

    place: int
    mask: int
    act: int
    hart: int
    pc: int
    launch: int


@inlined
def _signalled_bytes(checker: Checker, seen: Observation, line: Line) -> int:
    """Return the bytes through which a write hands on what its hart has done."""
    now = checker.now
    is_try, data = now.act & Act.POLL and now.act & Act.SWAP, seen.pointer + OBSERVATION_BYTES
    if is_try and not compare_lines(data, line.values.pointer) & now.mask:
        return 0  # a hart that finds a lock taken has told nobody anything
    may_signal = now.act & Act.FENCED or is_update(now.act)
    return now.mask & (line.flags | line.heard if may_signal else line.flags)


@routine
def _check_access(checker: Checker, seen: Observation) -> None:
    now, agent, line = checker.now, checker.actor, line_at(checker, seen.place)
    now.act, checker.latest = seen.detail, Finding(0)
    checker.moment += 1
    # A wide read that starts inside a buffer may well run on to the end of the line.
    if line.outside & (now.mask if now.act & Act.WRITE else 1 << lowest_bit(now.mask)):
        report(checker, Problem.OUT_OF_BOUNDS, seen.place, now)
    if now.act & Act.WRITE or not now.mask & line.flags:
        agent.spin.count = 0
    holder, signalled = holder_of(checker, line), 0
    fill_copies(checker, holder)
    if now.act & (Act.READ | Act.ATOMIC) and not line.is_ruined:
        check_read(checker, seen, holder)
    agent.has_acted = True
    if now.act & Act.WRITE:
        signalled = _signalled_bytes(checker, seen, line)
        check_write(checker, seen, holder)
    agent.asked = 0
    if now.act & Act.READ and not now.act & Act.UNUSED:
        agent.asked = now.mask & (line.flags | line.heard if now.act & Act.DECIDES else line.flags)
        acquire_words(checker, line, agent.asked)
    release_words(checker, line, signalled)
    line.has_finding |= checker.latest.pointer != 0


@routine
def _note_wait(checker: Checker, event: int) -> None:
    note_wait(checker, event)
    note_tensor_wait(checker, event)
    if event != FENCE and event != TensorEvent.CACHE_OP:
        note_wait(checker, TENSOR_READ)


@routine
def _check(checker: Checker, seen: Observation) -> None:
    sight, now, agent = seen.sight, checker.now, agent_of(checker, seen.hart)
    now.hart, now.pc, now.epoch, now.mask, now.act = seen.hart, seen.pc, agent.epoch, seen.mask, 0
    now.launch, now.leg, checker.actor = checker.launches[seen.hart >> 6], checker.leg, agent
    if sight == Observed.ACCESS:
        _check_access(checker, seen)
    elif sight == Observed.WAITED:
        _note_wait(checker, seen.detail)
    elif sight == Observed.TENSOR:
        check_tensor_op(checker, seen)
    elif sight == Observed.CACHE_OP:
        now.act = seen.copy * Act.SHARED_L1
        note_cache_op(checker, seen, holder_of(checker, line_at(checker, seen.place)))
    elif sight == Observed.ACQUIRE:
        acquire_words(checker, line_at(checker, seen.place), agent.asked)
    elif sight == Observed.BARRIER:
        join_barrier(checker, seen)
    elif sight == Observed.GAVE_CREDITS:
        give_credits(checker, seen)
    elif sight == Observed.TOOK_CREDIT:
        take_credit(checker, seen.detail)
    elif sight == Observed.COUNTED_CREDITS:
        count_credits(checker)
    elif sight == Observed.COUNTED_ARRIVALS:
        acquire(checker, barrier_of(checker, seen.place % MAX_SHIRES, seen.detail).clock)
    elif sight == Observed.TRANSFER_STARTED:
        start_transfer(checker, seen)
    elif sight == Observed.TRANSFER_ENDED:
        acquire(checker, agent.transfer)
    elif sight == Observed.SWEPT:
        checker.swept_at[seen.place % MAX_SHIRES] = checker.moment
    elif sight == Observed.POLLING:
        note_polling(checker, seen)
    elif sight == Observed.MISUSE:
        first = earlier(checker, seen.hart, seen.mask if seen.mask else seen.pc)
        report(checker, Problem.MISUSE, seen.place, first).needed = seen.detail
    else:
        checker.ended |= 1 << (seen.hart >> 6)
        settle_pollers(checker, seen)
        settle_twins(checker)


@routine
def _step(checker: Checker) -> None:
    inbox = checker.link.inbox
    position = inbox.data.pointer
    while position < inbox.data.pointer + inbox.used:
        seen = Observation(position)
        if seen.sight == Observed.MOVE:
            move(checker, seen)
        else:
            _check(checker, seen)
        position += OBSERVATION_BYTES + LINE * (seen.sight == Observed.ACCESS)
    inbox.used = 0
    if inbox.capacity > LARGEST_KEPT_INBOX:
        release(inbox)  # it goes back to a shire, and each would soon hold a large one


@routine
def _watch(checker: Checker, dram_bytes: int, suspects: int, count: int, buckets: int) -> None:
    open_table(checker.lines, DRAM_PLACE + dram_bytes >> 6, WORD)
    open_table(checker.copies, MAX_SHIRES << COPY_BITS, COPY_BYTES)
    checker.visitors, checker.bucket_mask = Words(calloc(buckets, WORD)), buckets - 1
    checker.keeps_order = True
    for n in range(count):
        suspect, line = Suspect(suspects + n * SUSPECT_BYTES), Line(take(checker.arena, LINE_BYTES))
        Words(enter(checker.lines, suspect.place >> 6))[0] = line.pointer
        line.place, line.flags, line.heard = suspect.place, suspect.flags, suspect.heard
        line.outside, line.blank = suspect.outside, suspect.blank
        line.stack_owner = suspect.stack_owner
        if line.flags | line.heard:
            line.clocks = Words(take(checker.arena, CLOCKS_BYTES))


@routine
def _list_doubts(checker: Checker, suspects: int, count: int, doubts: Bytes) -> None:
    for n in range(count):
        line = line_at(checker, Suspect(suspects + n * SUSPECT_BYTES).place)
        doubts[n] = line.is_doubtful and not line.has_finding


@routine
def _close(checker: Checker, suspects: int, count: int) -> None:
    for n in range(count):
        release(line_at(checker, Suspect(suspects + n * SUSPECT_BYTES).place).writes)
    for hart in range(MAX_HARTS):
        for event in range(EVENTS if checker.agents[hart] else 0):
            release(Agent(checker.agents[hart]).waits[event])
    release(checker.launch_ends)
    close_table(checker.lines)
    close_table(checker.copies)
    free(checker.visitors.pointer)
    free_arena(checker.arena)
    free_arena(checker.nodes.arena)
    close_link(checker.link)


class RaceChecker(Owner):
    def __init__(self, config: Config, suspects: NDArray[np.int64] | None) -> None:
        """Each row of `suspects` is a `Suspect`. There are none during the census."""
        self._memory = reserve(size_of(Checker))
        self._state = Checker(pointer_to(self._memory))
        self._suspects = np.ascontiguousarray([] if suspects is None else suspects, np.int64)
        self._rows = pointer_to(self._suspects), len(self._suspects)
        self._state.has_every_shire = config.shires == MAX_SHIRES
        self.link = self._state.link
        self.link.step = entry_of(_step).pointer
        if suspects is not None:
            buckets = max(LEAST_BUCKETS, BUCKETS_FOR_A_LINE << len(suspects).bit_length())
            _watch(self._state, config.dram_bytes, *self._rows, buckets)

    def _release(self) -> None:
        _close(self._state, *self._rows)

    def begin_leg(self, masks: list[int], resumed: int) -> None:
        """These launches run in it. The first few go on from the last leg."""
        begin_leg(self._state, sum(masks[:resumed]))
        for mask in masks[resumed:]:
            begin_launch(self._state, mask)

    def accesses(self) -> list[SeenAccess]:
        """The latest writes of each watched line, and one of its reads from each site."""
        found = {}
        for place in self._suspects[:, 0].tolist():
            line = line_at(self._state, place)
            accesses = [write_at(line, n).access for n in range(write_count(line))]
            trace = line.reads.first
            while trace.pointer:
                accesses.append(trace.access)
                trace = trace.next
            for each in accesses:
                seen = SeenAccess(
                    place, each.mask % (1 << 64), each.act, each.hart, each.pc, each.launch
                )
                found[seen._replace(hart=0)] = seen
        return [each for each in found.values() if each.mask]

    def result(self) -> Verdict:
        state, doubts = self._state, np.zeros(len(self._suspects), np.uint8)
        _list_doubts(state, *self._rows, Bytes(pointer_to(doubts)))
        findings = borrow(state.findings.pointer, state.found * size_of(Finding))
        return Verdict(findings.tobytes(), doubts.tobytes())


def accesses_seen(noc: Noc) -> list[SeenAccess]:
    assert isinstance(noc.observer, RaceChecker)
    return noc.observer.accesses()
