"""Says who waits for what, in a run that has stopped."""

import itertools
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator

from etdist.check.cycles import memory_operand
from etdist.check.polls import find_polls
from etdist.elf.frames import Stack
from etdist.report.stopped import StoppedJob
from etdist.report.waits.courses import Course, course_of
from etdist.report.waits.loops import waiting_loop
from etdist.report.waits.proof import is_blocked
from etdist.report.waits.words import MOST_WORDS, PolledWord, Read, deciding_reads
from memsys.addresses import LINE
from memsys.state import HARTS_PER_SHIRE, Wait
from shires.inspection import HartReport
from shires.shire import Shire

MOST_GROUPS = 12
WORD = 4
SHIRE_COUNTER = "etdist_arrived_shires"  # the SDK's, which counts up to 0
NEARBY = 16  # halfwords


def name_harts(harts: Iterable[int]) -> str:
    numbers = sorted(harts)
    if len(numbers) == 1:
        return f"hart {numbers[0]} (shire {numbers[0] // HARTS_PER_SHIRE})"
    runs = itertools.groupby(enumerate(numbers), lambda pair: pair[1] - pair[0])
    spans = [[hart for _, hart in run] for _, run in runs]
    names = [f"{span[0]}-{span[-1]}" if len(span) > 1 else str(span[0]) for span in spans]
    return f"{len(numbers)} harts ({', '.join(names[:4])}{', ...' * (len(names) > 4)})"


def _grouped(
    harts: list[HartReport], key: Callable[[HartReport], object]
) -> list[list[HartReport]]:
    groups = defaultdict(list)
    for hart in harts:
        groups[key(hart)].append(hart)
    return list(groups.values())


class Picture:
    def __init__(self, stopped: StoppedJob, *, has_hung: bool) -> None:
        self._stopped, self._job, self._engine = stopped, stopped.job, stopped.engine
        self._text, self._has_hung = stopped.text, has_hung

    def _locate(self, pc: int) -> str:
        return self._job.kernel.stack_at(pc).brief

    def _stack(self, hart: HartReport) -> Stack:
        """A loop's jumps often have no line of their own, so they take a neighbour's."""
        kernel, pc = self._job.kernel, hart.pc
        nearby = (pc + 2 * step for step in sorted(range(-NEARBY, NEARBY), key=abs))
        lined = (each for each in nearby if kernel.stack_at(each)[0].line)
        return kernel.stack_at(next(lined, pc), self._stopped.callers(hart))

    def _place(self, hart: HartReport) -> object:
        """Harts that go round one loop are in one place, wherever in it they have stopped."""
        if not is_blocked(hart) and (loop := waiting_loop(self._stopped, hart)):
            return loop.head, loop.callers
        barrier = hart.barrier and hart.barrier[:3]
        return self._stack(hart).key, hart.waits_for, barrier, hart.polled_at

    def _groups(self, reports: list[HartReport]) -> Iterator[list[HartReport]]:
        for group in _grouped(reports, self._place):
            by_word = _grouped(group, lambda hart: not is_blocked(hart) and hart.polled)
            yield from by_word if len(by_word) <= MOST_WORDS else [group]

    def lines(self, reports: list[HartReport]) -> Iterator[str]:
        groups = list(self._groups(reports))
        for group in groups[:MOST_GROUPS]:
            first, *details = self._wait(hart := group[0])
            who, stack = name_harts(each.hart for each in group), self._stack(hart)
            if details and not is_blocked(hart) and any(e.polled != hart.polled for e in group):
                details.append(f"that is for hart {hart.hart}; others poll other words")
            yield f"  {who} at {stack.location}: {first}"
            yield from (f"      {detail}" for detail in (*stack.lines(), *details))
        if len(groups) > MOST_GROUPS:
            yield f"  and {len(groups) - MOST_GROUPS} more groups"
        clashes = self._engine.on_shires(self._job.entry.shire_mask, Shire.barrier_clash)
        for clash in dict.fromkeys(filter(None, clashes)):
            uses = [f"for {use.participants} harts at {self._locate(use.pc)}" for use in clash]
            yield f"  barrier {clash[0].number} was in use {uses[0]} and, at once, {uses[1]}"
        launched, shires = len(self._job.shires), self._job.config.shires
        ended = launched * HARTS_PER_SHIRE - len(reports)
        yield f"  {ended} harts have ended; the mask has {launched} of {shires} shires"

    def _wait(self, hart: HartReport) -> Iterator[str]:
        if hart.waits_for == Wait.CREDIT:
            yield f"waiting for a credit on counter {hart.subject}"
            if use := hart.barrier:
                count = use.arrived or "back at 0, but no credit has come"
                yield (
                    f"joined barrier {use.number} for {use.participants} harts at "
                    f"{self._locate(use.pc)}; its count is {count}"
                )
                ended = HARTS_PER_SHIRE - len(self._stopped.reports(hart.hart // HARTS_PER_SHIRE))
                if use.arrived and HARTS_PER_SHIRE - ended < use.participants:
                    yield f"that cannot fill, since {ended} harts of its shire have ended"
            for read in self._last_poll(hart):
                word = PolledWord(self._stopped, hart, read, None)
                yield from word.lines(f"last used, at {self._locate(hart.polled_at)},")
                if word.name == SHIRE_COUNTER and word.signed < 0:
                    yield f"so the barrier still waits for {-word.signed} more of its mask's shires"
        elif hart.waits_for == Wait.CHANGE:
            yield "spinning"
            yield from self._polled(hart, course_of(self._stopped, hart))
        elif hart.transfer:
            yield from self._transfer(hart)
        elif hart.waits_for == Wait.COOPERATION:
            yield f"waiting for the rest of a cooperative load (tensor_coop {hart.subject:#x})"
        elif hart.waits_for == Wait.INTERRUPT:
            yield "stalled for an interrupt, which no kernel gets"
        elif (course := course_of(self._stopped, hart)) or waiting_loop(self._stopped, hart):
            polled = list(self._polled(hart, course))
            yield "running, in " + (
                "a loop with no way out" if course and not polled else "a waiting loop"
            )
            yield from polled
        else:
            yield "running"

    def _transfer(self, hart: HartReport) -> Iterator[str]:
        assert hart.transfer
        is_sending, partner, rivals = hart.transfer
        verb = "send to" if is_sending else "receive from"
        yield f"waiting to {verb} its tensor partner, minion {partner} (hart {2 * partner})"
        if 2 * partner // HARTS_PER_SHIRE not in self._job.shires:
            yield "that minion's shire is not in the mask"
        if rivals:
            yield f"minions {rivals[0]} and {rivals[1]} were ready at once; it has one ready bit"
            yield "missing: a barrier between its two TensorSend pairs"

    def _last_poll(self, hart: HartReport) -> list[Read]:
        bits = self._text.fetch(hart.polled_at)
        operand = memory_operand(bits) if bits else None
        return [Read(hart.polled, operand.size, operand.scope)] if operand else []

    def _polled(self, hart: HartReport, course: Course | None) -> Iterator[str]:
        reads = list(deciding_reads(self._stopped, course)) if course else []
        for read in reads or self._likely_reads(hart):
            word = PolledWord(self._stopped, hart, read, course)
            yield from word.lines("polls", has_hung=self._has_hung and len(reads) == 1)

    def _likely_reads(self, hart: HartReport) -> list[Read]:
        """For a loop that cannot be followed."""
        polls = find_polls(self._job.kernel.code)
        polls = [poll for poll in polls if {hart.pc, poll.pc} <= poll.loop]
        is_past_l1 = not polls or any(poll.pc == hart.polled_at for poll in polls)
        if is_past_l1 and (reads := self._last_poll(hart)):
            return reads
        operands = (poll.operand for poll in polls if poll.keeps_base)
        reads = [Read(hart.x[each.base] + each.offset, each.size) for each in operands]
        return list(dict.fromkeys(reads)) or self._stale_in_recent_lines(hart)

    def _stale_in_recent_lines(self, hart: HartReport) -> list[Read]:
        lines = dict.fromkeys(filter(None, [hart.polled & -LINE, *hart.lines]))
        shared = (line for line in lines if not self._stopped.regions.is_private(line))
        reads = (Read(line + offset, WORD) for line in shared for offset in range(0, LINE, WORD))
        stale = (each for each in reads if PolledWord(self._stopped, hart, each, None).newer())
        return list(itertools.islice(stale, 1))
