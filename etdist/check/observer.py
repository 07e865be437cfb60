"""The checker as the NoC's observer."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from etdist.check.clocks import free_blocks
from etdist.check.copies import line_at, move, write_at, write_count
from etdist.check.findings import report
from etdist.check.launches import begin_launch, begin_leg
from etdist.check.ordering import (
    acquire,
    actor,
    count_credits,
    give_credits,
    join_barrier,
    note_wait,
    release,
    start_transfer,
    take_credit,
)
from etdist.check.reads import check_read
from etdist.check.state import EVENTS, READS_KEPT, Checker, Copy, Finding, Line, Problem
from etdist.check.tensors import check_tensor_op, note_tensor_wait
from etdist.check.writes import check_write, note_cache_op
from memsys.addresses import DRAM_PLACE, LINE
from memsys.observation import COPY_BITS, OBSERVATION_BYTES, Act, Observation, Observed
from memsys.state import MAX_HARTS
from noc.messages import MAX_SHIRES, close_link
from noc.native import containers
from noc.native.containers import close_table, open_table
from noc.native.primitives import lowest_bit
from noc.native.routines import Owner, entry_of, routine
from noc.native.structs import Struct, borrow, pointer_to, reserve, size_of
from noc.noc import Noc
from shires.state import BARRIERS

LINE_BYTES, COPY_BYTES = size_of(Line), size_of(Copy)
LARGEST_KEPT_INBOX = 1 << 20
_release_buffer = containers.release


class Suspect(Struct):
    """A line to watch, with what `Line` says of the same names."""

    place: int
    flags: int
    outside: int
    blank: int
    stack_owner: int


SUSPECT_BYTES = size_of(Suspect)


class LineUse(NamedTuple):
    """An `Access` to the line at a place."""

    place: int
    mask: int
    act: int
    hart: int
    pc: int
    launch: int


@routine
def _check_access(checker: Checker, seen: Observation) -> None:
    now, line = checker.now, line_at(checker, seen.place)
    now.act = seen.detail
    # A wide read that starts inside a buffer may well run on to the end of the line.
    if line.outside & (now.mask if now.act & Act.WRITE else 1 << lowest_bit(now.mask)):
        report(checker, Problem.OUT_OF_BOUNDS, seen.place, now)
    is_signal = now.act & Act.ATOMIC or now.mask & line.flags
    if now.act & Act.WRITE or not now.mask & line.flags:
        actor(checker).spin.count = 0
    if now.act & (Act.READ | Act.ATOMIC):
        check_read(checker, seen, line)
    if is_signal and now.act & Act.READ:
        acquire(checker, line.clock)
    actor(checker).has_acted = True
    if now.act & Act.WRITE:
        check_write(checker, seen, line)
        if is_signal:
            release(checker, line.clock)


@routine
def _check(checker: Checker, seen: Observation) -> None:
    sight, now, agent = seen.sight, checker.now, checker.agents[seen.hart]
    now.hart, now.pc, now.epoch, now.mask, now.act = seen.hart, seen.pc, agent.epoch, seen.mask, 0
    now.launch, now.leg = checker.launches[seen.hart >> 6], checker.leg
    if sight == Observed.ACCESS:
        _check_access(checker, seen)
    elif sight == Observed.WAITED:
        note_wait(checker, seen.detail)
        note_tensor_wait(checker, seen.detail)
    elif sight == Observed.TENSOR:
        check_tensor_op(checker, seen)
    elif sight == Observed.CACHE_OP:
        note_cache_op(checker, seen, line_at(checker, seen.place))
    elif sight == Observed.ACQUIRE:
        acquire(checker, line_at(checker, seen.place).clock)
    elif sight == Observed.BARRIER:
        join_barrier(checker, seen)
    elif sight == Observed.GAVE_CREDITS:
        give_credits(checker, seen)
    elif sight == Observed.TOOK_CREDIT:
        take_credit(checker, seen.detail)
    elif sight == Observed.ENDED:
        checker.ended |= 1 << (seen.hart >> 6)
    elif sight == Observed.COUNTED_CREDITS:
        count_credits(checker)
    elif sight == Observed.COUNTED_ARRIVALS:
        acquire(checker, checker.barriers[seen.place * BARRIERS + seen.detail].clock)
    elif sight == Observed.TRANSFER_STARTED:
        start_transfer(checker, seen)
    else:
        acquire(checker, agent.transfer)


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
        _release_buffer(inbox)  # it goes back to a shire, and each would soon hold a large one


@routine
def _open(checker: Checker, dram_bytes: int, suspects: int, count: int) -> None:
    open_table(checker.lines, DRAM_PLACE + dram_bytes >> 6, LINE_BYTES)
    open_table(checker.copies, MAX_SHIRES << COPY_BITS, COPY_BYTES)
    for n in range(count):
        suspect = Suspect(suspects + n * SUSPECT_BYTES)
        line = line_at(checker, suspect.place)
        line.flags, line.outside = suspect.flags, suspect.outside
        line.blank, line.stack_owner = suspect.blank, suspect.stack_owner


@routine
def _close(checker: Checker, suspects: int, count: int) -> None:
    for n in range(count):
        _release_buffer(line_at(checker, Suspect(suspects + n * SUSPECT_BYTES).place).writes)
    for hart in range(MAX_HARTS):
        for event in range(EVENTS):
            _release_buffer(checker.agents[hart].waits[event])
    _release_buffer(checker.launch_ends)
    close_table(checker.lines)
    close_table(checker.copies)
    free_blocks(checker.blocks)
    close_link(checker.link)


class RaceChecker(Owner):
    def __init__(self, dram_bytes: int, suspects: NDArray[np.int64] | None) -> None:
        """Each row of `suspects` is a `Suspect`. There are none during the census."""
        self._memory = reserve(size_of(Checker), huge_pages=True)
        self._state = Checker(pointer_to(self._memory))
        self._suspects = np.ascontiguousarray([] if suspects is None else suspects, np.int64)
        self._state.keeps_order = suspects is not None
        self.link = self._state.link
        self.link.step = entry_of(_step).pointer
        _open(self._state, dram_bytes, pointer_to(self._suspects), len(self._suspects))

    def _release(self) -> None:
        _close(self._state, pointer_to(self._suspects), len(self._suspects))

    def begin_leg(self, masks: list[int], resumed: int) -> None:
        """These launches run in it. The first few go on from the last leg."""
        begin_leg(self._state, sum(masks[:resumed]))
        for mask in masks[resumed:]:
            begin_launch(self._state, mask)

    def uses(self) -> list[LineUse]:
        """The latest writes of each watched line, and a few of its reads."""
        uses = []
        for place in self._suspects[:, 0].tolist():
            line = line_at(self._state, place)
            writes = (write_at(line, n).access for n in range(write_count(line)))
            for each in (*writes, *(line.reads[n] for n in range(READS_KEPT))):
                mask = each.mask % (1 << 64)
                uses.append(LineUse(place, mask, each.act, each.hart, each.pc, each.launch))
        return [use for use in uses if use.mask]

    def result(self) -> bytes:
        """The `Finding`s."""
        return borrow(self._state.findings.pointer, self._state.found * size_of(Finding)).tobytes()


def uses_seen(noc: Noc) -> list[LineUse]:
    assert isinstance(noc.observer, RaceChecker)
    return noc.observer.uses()
