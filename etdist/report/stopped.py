"""Reads a chip that stands still: the copies of its lines, and the call stacks of its harts."""

import functools
from collections.abc import Iterator
from itertools import chain

from etdist.elf.frames import Stack
from etdist.engines.base import ALL_SHIRES, Engine
from etdist.jobs.job import Job
from etdist.jobs.regions import Regions
from memsys.addresses import DRAM_PLACE, LINE, SCP_BITS
from memsys.ports import PC_MASK
from memsys.service import MemoryService
from memsys.state import HARTS_PER_SHIRE
from noc.messages import MAX_SHIRES
from noc.native.structs import WORD
from shires.calls import DEEPEST_CALLS, callers_at
from shires.inspection import HartReport, LineCopy
from shires.shire import Shire
from shires.state import FP, RA, SP
from shires.translate.frames import RuleTable, pack_rules
from shires.translate.regions import Text


def _callers_near(_: Shire, site: int) -> tuple[int, ...]:
    return callers_at(site)


def _workers(shire: Shire) -> int:
    return shire.state.memory.runnable & ~shire.state.pollers


def callers_on(engine: Engine, site: int) -> tuple[int, ...]:
    """A site's return addresses are known in the process of a shire that met it."""
    if site <= PC_MASK:
        return ()
    return max(engine.on_shires(ALL_SHIRES, _callers_near, site), key=len, default=())


class Copies:
    """Remembers what it has read, so it is good only until the chip goes on."""

    def __init__(self, engine: Engine) -> None:
        self._engine = engine
        self.in_l1s = functools.cache(self._in_l1s)
        self._below_l1s = functools.cache(self._read_below_l1s)
        self.at_home, self.cached = functools.cache(self._at_home), functools.cache(self._cached)

    def _in_l1s(self, shire: int) -> dict[int, list[LineCopy]]:
        """By the place of the line."""
        return next(iter(self._engine.on_shires(1 << shire, Shire.l1_copies)), {})

    def _read_below_l1s(self, shires: int, line: int) -> list[LineCopy]:
        return list(chain(*self._engine.on_shires(shires, Shire.copies_below_l1s, line)))

    def _at_home(self, line: int) -> LineCopy:
        near = self._below_l1s(1 << (line >> SCP_BITS), line) if line < DRAM_PLACE else []
        if near and near[-1].level == "home":
            return near[-1]
        return LineCopy("home", 0, False, self._engine.on_service(MemoryService.line, line))

    def _cached(self, line: int) -> list[LineCopy]:
        """The copies in all L1s and L2s."""
        in_l1s = (self.in_l1s(shire).get(line, []) for shire in range(MAX_SHIRES))
        in_l2s = (each for each in self._below_l1s(ALL_SHIRES, line) if each.level == "L2")
        return list(chain(*in_l1s, in_l2s))

    def on_the_way(self, hart: HartReport, line: int, scope: int = 0) -> Iterator[LineCopy]:
        """The copies from the one that an access with this scope meets, down to the home's."""
        shire = hart.hart // HARTS_PER_SHIRE
        if scope == 0:
            yield from (each for each in self.in_l1s(shire).get(line, []) if each.owner == hart.l1)
        if scope <= 1:
            yield from (each for each in self._below_l1s(1 << shire, line) if each.level == "L2")
        yield self.at_home(line)


def copies_of(engine: Engine, place: int) -> list[LineCopy]:
    """Every copy of a line. The last is its home's."""
    copies = Copies(engine)
    return [*copies.cached(place & -LINE), copies.at_home(place & -LINE)]


def value_in(copy: LineCopy, place: int, size: int) -> int:
    return int.from_bytes(copy.data[place % LINE :][:size], "little")


_text_of = functools.lru_cache(maxsize=8)(Text)


@functools.lru_cache(maxsize=8)
def _rules_of(text: Text) -> RuleTable:
    return RuleTable(pack_rules(text))


class StoppedJob:
    def __init__(self, job: Job, engine: Engine, copies: Copies | None = None) -> None:
        self.job, self.engine, self.copies = job, engine, copies or Copies(engine)
        self.regions, self.text = Regions(job), _text_of(job.kernel.code)
        self._rule_at = functools.cache(lambda pc: _rules_of(self.text).at(pc))
        self._place_of_line = functools.cache(self.regions.place_for)
        self.reports = functools.cache(lambda shire: engine.on_shires(1 << shire, Shire.report)[0])

    def harts(self) -> Iterator[HartReport]:
        """Those that have failed or have not ended, each shire's only once it is reached.

        The harts that seem to be at work come first.
        """
        masks = self.engine.on_shires(self.job.entry.shire_mask, _workers)
        workers = dict(zip(self.job.shires, masks, strict=True))
        for shire in sorted(workers, key=lambda each: not workers[each]):
            idlers = ~workers[shire]
            yield from sorted(
                self.reports(shire), key=lambda h: idlers >> h.hart % HARTS_PER_SHIRE & 1
            )

    def place_for(self, hart: HartReport, address: int) -> int:
        """Negative if the address is not memory."""
        line = self._place_of_line(hart.hart & -HARTS_PER_SHIRE, address & -LINE)
        return line + address % LINE if line >= 0 else line

    def read(self, hart: HartReport, address: int, size: int) -> int:
        """What a plain load would get, or 0 outside memory."""
        if (place := self.place_for(hart, address)) < 0:
            return 0
        return value_in(next(self.copies.on_the_way(hart, place & -LINE)), place, size)

    def callers(self, hart: HartReport) -> list[int]:
        """As `find_site` does, but the host can reach every line. The innermost comes first."""
        if hart.issued_by is not None:
            return list(hart.issued_by)
        pc, sp, fp, ra, callers = hart.pc, hart.x[SP], hart.x[FP], hart.x[RA], list[int]()
        while len(callers) < DEEPEST_CALLS and self.text.fetch(pc & -2) is not None:
            rule = self._rule_at(pc)
            sp = (fp if rule.base == FP else sp) + rule.size
            ra = self.read(hart, sp + rule.ra_slot, WORD) if rule.ra_slot else ra
            fp = self.read(hart, sp + rule.fp_slot, WORD) if rule.fp_slot else fp
            if not rule.base or self.text.fetch(ra - 2) is None:
                break
            callers.append(ra)
            pc, ra = ra - 1, 0
        return callers

    def stack(self, hart: HartReport) -> Stack:
        if self.text.fetch(hart.pc) is None and self.text.fetch(hart.x[RA] - 2) is not None:
            # It has called a wild pointer, so it still has the frame of that call.
            callers = [hart.x[RA], *self.callers(hart._replace(pc=hart.x[RA] - 1))]
            return self.job.kernel.stack_at(hart.pc, callers)
        return self.job.kernel.stack_at(hart.pc, self.callers(hart))
