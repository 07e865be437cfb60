"""Says who waits for what, in a run that has stopped."""

import itertools
from collections import defaultdict
from collections.abc import Iterable, Iterator

from etdist.check.cycles import memory_operand
from etdist.check.polls import Poll, find_polls
from etdist.check.wording import number
from etdist.report.stopped import StoppedJob, copies_of
from memsys.addresses import DRAM_PLACE, LINE
from memsys.state import HARTS_PER_SHIRE, Wait
from shires.inspection import HartReport, LineCopy
from shires.shire import Shire

MOST_GROUPS = 12
MOST_HOLDERS = 3
WORD = 4
CACHES = ("L1", "L2")


def name_harts(harts: Iterable[int]) -> str:
    numbers = sorted(harts)
    if len(numbers) == 1:
        return f"hart {numbers[0]} (shire {numbers[0] // HARTS_PER_SHIRE})"
    runs = itertools.groupby(enumerate(numbers), lambda pair: pair[1] - pair[0])
    spans = [[hart for _, hart in run] for _, run in runs]
    names = [f"{span[0]}-{span[-1]}" if len(span) > 1 else str(span[0]) for span in spans]
    return f"{len(numbers)} harts ({', '.join(names[:4])}{', ...' * (len(names) > 4)})"


class _Sighting:
    """The copy of a line that a hart reads, and those that may be newer."""

    def __init__(self, copies: list[LineCopy], hart: int, caches: tuple[str, ...]) -> None:
        own = [(level, hart if level == "L1" else hart // HARTS_PER_SHIRE) for level in caches]
        self.seen = next((copy for copy in copies if copy[:2] in own), copies[-1])
        self._others = [copy for copy in copies if copy.is_dirty]
        if not self.seen.is_dirty:
            self._others.append(copies[-1])

    def newer(self, offset: int, size: int) -> list[LineCopy]:
        part = slice(offset, offset + size)
        return [copy for copy in self._others if copy.data[part] != self.seen.data[part]]


class Picture:
    def __init__(self, stopped: StoppedJob) -> None:
        self._stopped, self._job, self._engine = stopped, stopped.job, stopped.engine
        self._regions, self._text = stopped.regions, stopped.text

    def _locate(self, pc: int) -> str:
        return self._job.kernel.stack_at(pc).brief

    def lines(self, reports: list[HartReport]) -> Iterator[str]:
        groups = defaultdict(list)
        for each in reports:
            barrier = each.barrier and each.barrier[:3]
            groups[self._stopped.stack(each).key, each.waits_for, barrier, each.polled_at].append(
                each
            )
        for group in list(groups.values())[:MOST_GROUPS]:
            first, *details = self._wait(group[0])
            who, stack = name_harts(each.hart for each in group), self._stopped.stack(group[0])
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
                yield (
                    f"joined barrier {use.number} for {use.participants} harts at "
                    f"{self._locate(use.pc)}; its count is {use.arrived}"
                )
            yield from self._last_poll(hart, f"last used, at {self._locate(hart.polled_at)},")
        elif hart.waits_for == Wait.CHANGE:
            yield "spinning"
            yield from self._polled(hart)
        elif hart.transfer:
            yield from self._transfer(hart)
        elif hart.waits_for == Wait.COOPERATION:
            yield f"waiting for the rest of a cooperative load (tensor_coop {hart.subject:#x})"
        elif hart.waits_for == Wait.INTERRUPT:
            yield "stalled for an interrupt, which no kernel gets"
        elif any(hart.pc in poll.loop for poll in find_polls(self._job.kernel.code)):
            yield "running, in a waiting loop"
            yield from self._polled(hart)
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

    def _last_poll(self, hart: HartReport, verb: str) -> Iterator[str]:
        bits = self._text.fetch(hart.polled_at)
        if bits and (operand := memory_operand(bits)):
            yield from self._word(hart, verb, hart.polled, operand.size, CACHES[operand.scope :])

    def _polled(self, hart: HartReport) -> Iterator[str]:
        polls = find_polls(self._job.kernel.code)
        polls = [poll for poll in polls if {hart.pc, poll.pc} <= poll.loop]
        is_past_l1 = not polls or any(poll.pc == hart.polled_at for poll in polls)
        if is_past_l1 and (said := list(self._last_poll(hart, "polls"))):
            yield from said
            return
        words = {
            (hart.x[poll.operand.base] + poll.operand.offset, poll.operand.size): None
            for poll in polls
            if poll.keeps_base
        }
        for address, size in words or self._likely_words(hart, polls):
            yield from self._word(hart, "polls", address, size, CACHES)

    def _likely_words(self, hart: HartReport, polls: list[Poll]) -> list[tuple[int, int]]:
        """The registers do not tell, so take what is stale in the lines that it used last."""
        evicted = [hart.polled & -LINE] if hart.polled else []
        evicts_in_loop = any(hart.polled_at in poll.loop for poll in polls)
        lines = evicted + hart.lines if evicts_in_loop else hart.lines + evicted
        lines = [each for each in lines if not self._regions.is_private(each)]
        for line in lines:
            if (place := self._regions.place_for(hart.hart, line)) >= 0:
                sighting = _Sighting(copies_of(self._engine, place), hart.hart, CACHES)
                for offset in range(0, LINE, WORD):
                    if sighting.newer(offset, WORD):
                        return [(line + offset, WORD)]
        return [(line, WORD) for line in lines[:1]]

    def _word(
        self, hart: HartReport, verb: str, address: int, size: int, caches: tuple[str, ...]
    ) -> Iterator[str]:
        place = self._regions.place_for(hart.hart, address)
        if place < 0:
            yield f"{verb} {address:#_x}"
            return

        def value(copy: LineCopy) -> str:
            return number(int.from_bytes(copy.data[place % LINE :][:size], "little"))

        def holder(copy: LineCopy) -> str:
            home = "L3" if place >= DRAM_PLACE else "the L2SCP"
            names = {"L1": f"the L1 of hart {copy.owner}", "L2": f"the L2 of shire {copy.owner}"}
            return names.get(copy.level, home)

        sighting = _Sighting(copies_of(self._engine, place), hart.hart, caches)
        seen, newer = sighting.seen, sighting.newer(place % LINE, size)
        name = f"{self._regions.describe(place)} ({address:#_x})"
        yield f"{verb} {name}, which is {value(seen)} in {holder(seen)}"
        for copy in newer[:MOST_HOLDERS]:
            yield f"that is stale: {holder(copy)} holds {value(copy)}"
        if newer:
            source = newer[0]
            shire = source.owner // HARTS_PER_SHIRE if source.level == "L1" else source.owner
            is_near = (
                source.level != "home" and shire == hart.hart // HARTS_PER_SHIRE and bool(caches)
            )
            level = "L2" if is_near or place < DRAM_PLACE else "L3"
            is_unpublished = source.is_dirty and source.level != level
            places = ["after the write"] * is_unpublished + ["in the loop"] * bool(caches)
            yield f"missing: evict_va to {level} {' and '.join(places)}; or global atomics"
