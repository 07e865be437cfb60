"""Says who waits for what, in a run that has stopped."""

import itertools
from collections import defaultdict
from collections.abc import Iterable, Iterator

from etdist.check.polls import find_polls, memory_operand
from etdist.check.race import number
from etdist.check.regions import Regions
from etdist.engines.base import Engine
from etdist.job import Job
from memsys.addresses import DRAM_PLACE, LINE
from memsys.state import HARTS, Wait
from shires.inspection import Copy, HartReport
from shires.translate.regions import Text

MOST_GROUPS = 12
MOST_HOLDERS = 3


def name_harts(harts: Iterable[int]) -> str:
    numbers = sorted(harts)
    if len(numbers) == 1:
        return f"hart {numbers[0]} (shire {numbers[0] // HARTS})"
    runs = itertools.groupby(enumerate(numbers), lambda pair: pair[1] - pair[0])
    spans = [[hart for _, hart in run] for _, run in runs]
    names = [f"{span[0]}-{span[-1]}" if len(span) > 1 else str(span[0]) for span in spans]
    return f"{len(numbers)} harts ({', '.join(names[:4])}{', ...' * (len(names) > 4)})"


def copies_of(engine: Engine, job: Job, place: int) -> list[Copy]:
    """Every copy of a line. The last is its home's."""
    copies: list[Copy] = list(itertools.chain(*engine.ask("copies", place & -LINE)))
    copies.sort(key=lambda copy: copy.level == "home")
    if not copies or copies[-1].level != "home":
        copies.append(Copy("home", 0, False, engine.ask_service("line", place & -LINE)))
    return copies


class Picture:
    def __init__(self, job: Job, engine: Engine) -> None:
        self._job, self._engine, self._locate = job, engine, job.kernel.locate
        self._regions, self._text = Regions(job), Text(job.kernel.code)

    def lines(self, reports: list[HartReport]) -> Iterator[str]:
        groups = defaultdict(list)
        for each in reports:
            key = (
                self._locate(each.pc),
                each.waits_for,
                each.barrier and each.barrier[:3],
                each.polled_at,
            )
            groups[key].append(each)
        for group in list(groups.values())[:MOST_GROUPS]:
            first, *details = self._wait(group[0])
            yield f"  {name_harts(each.hart for each in group)} at {self._locate(group[0].pc)}: {first}"
            yield from (f"      {detail}" for detail in details)
        if len(groups) > MOST_GROUPS:
            yield f"  and {len(groups) - MOST_GROUPS} more groups"
        for clash in dict.fromkeys(filter(None, self._engine.ask("barrier_clash"))):
            uses = [f"for {use.participants} harts at {self._locate(use.pc)}" for use in clash]
            yield f"  barrier {clash[0].number} was in use {uses[0]} and, at once, {uses[1]}"
        launched = len(self._job.shires)
        ended = launched * HARTS - len(reports)
        yield f"  {ended} harts have ended; the mask has {launched} of {self._job.config.shires} shires"

    def _wait(self, hart: HartReport) -> Iterator[str]:
        if hart.waits_for == Wait.CREDIT:
            yield f"waiting for a credit on counter {hart.subject}"
            if use := hart.barrier:
                yield (
                    f"joined barrier {use.number} for {use.participants} harts at "
                    f"{self._locate(use.pc)}; its count is {use.arrived}"
                )
            yield from self._last_atomic(hart)
        elif hart.waits_for == Wait.CHANGE:
            yield from self._spin(hart)
        elif hart.transfer:
            yield from self._transfer(hart)
        elif hart.waits_for == Wait.COOPERATION:
            yield f"waiting for the rest of a cooperative load (tensor_coop {hart.subject:#x})"
        elif hart.waits_for == Wait.INTERRUPT:
            yield "stalled for an interrupt, which no kernel gets"
        else:
            yield "running"

    def _transfer(self, hart: HartReport) -> Iterator[str]:
        assert hart.transfer
        is_sending, partner, rivals = hart.transfer
        verb = "send to" if is_sending else "receive from"
        yield f"waiting to {verb} its tensor partner, minion {partner} (hart {2 * partner})"
        if 2 * partner // HARTS not in self._job.shires:
            yield "that minion's shire is not in the mask"
        if rivals:
            yield f"minions {rivals[0]} and {rivals[1]} were ready at once, but it has one ready bit"
            yield "missing: a barrier between its two TensorSend pairs"

    def _last_atomic(self, hart: HartReport) -> Iterator[str]:
        bits = self._text.fetch(hart.polled_at)
        if bits and (operand := memory_operand(bits)):
            where = f"last used, at {self._locate(hart.polled_at)},"
            yield from self._word(hart, where, hart.polled, operand.size)

    def _spin(self, hart: HartReport) -> Iterator[str]:
        words = {
            (hart.x[poll.operand.base] + poll.operand.offset, poll.operand.size): None
            for poll in find_polls(self._job.kernel.code)
            if hart.pc in poll.loop and poll.pc in poll.loop and poll.keeps_base
        }
        if not words and (address := hart.polled if hart.polled_at else hart.latest_line):
            words[address, 8] = None
        yield "spinning"
        for address, size in words:
            yield from self._word(hart, "polls", address, size)

    def _word(self, hart: HartReport, verb: str, address: int, size: int) -> Iterator[str]:
        place = self._regions.place_for(hart.hart, address)
        if place < 0:
            yield f"{verb} {address:#_x}"
            return

        def value(copy: Copy) -> str:
            return number(int.from_bytes(copy.data[place % LINE :][:size], "little"))

        def holder(copy: Copy) -> str:
            home = "L3" if place >= DRAM_PLACE else "the L2SCP"
            names = {"L1": f"the L1 of hart {copy.owner}", "L2": f"the L2 of shire {copy.owner}"}
            return names.get(copy.level, home)

        copies = copies_of(self._engine, self._job, place)
        own = ("L1", hart.hart), ("L2", hart.hart // HARTS)
        seen = next((copy for copy in copies if copy[:2] in own), copies[-1])
        name = f"{self._regions.describe(place)} ({address:#_x})"
        yield f"{verb} {name}, which is {value(seen)} in {holder(seen)}"
        newer = [c for c in copies if (c.is_dirty or c is copies[-1]) and value(c) != value(seen)]
        if seen.is_dirty:
            newer = [copy for copy in newer if copy.is_dirty]
        for copy in newer[:MOST_HOLDERS]:
            yield f"that is stale: {holder(copy)} holds {value(copy)}"
        if newer:
            shire = newer[0].owner // HARTS if newer[0].level == "L1" else newer[0].owner
            is_near = newer[0].level != "home" and shire == hart.hart // HARTS
            level = "L2" if is_near or place < DRAM_PLACE else "L3"
            writer = (
                "after the write, and "
                if newer[0].is_dirty and not (is_near and newer[0].level == "L2")
                else ""
            )
            yield f"missing: evict_va to {level} {writer}in the loop; or atomics"
