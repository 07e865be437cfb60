"""Says what a waiting hart reads, whether a newer value lies elsewhere, and what would bring it."""

import itertools
from collections.abc import Iterator
from typing import NamedTuple

from etdist.check.wording import number
from etdist.report.stopped import StoppedJob, value_in
from etdist.report.waits.courses import Access, Course, Slot, as_signed, course_of
from memsys.access import Level, Scope
from memsys.addresses import DRAM_PLACE, LINE, address_of
from memsys.state import HARTS_PER_SHIRE
from shires.inspection import HartReport, LineCopy
from shires.isa import expand

MOST_WORDS, MOST_READS_TRIED = 4, 128
MOST_HOLDERS = 3
SMALL = 1 << 16


class Read(NamedTuple):
    address: int
    size: int
    scope: Scope = Scope.PLAIN


def _changes_course(stopped: StoppedJob, course: Course, slot: Slot, value: int | None) -> bool:
    """Whether the hart could get anywhere new if the word had this value. None is any value."""

    def assume(read: Access) -> int | None:
        return value if read.slot == slot else read.value

    other = course_of(stopped, course.hart, assume)
    return not other or not other.ways.keys() <= course.ways.keys()


def deciding_reads(stopped: StoppedJob, course: Course) -> Iterator[Read]:
    """The first few words on which the loop's exit depends, without the pointers to them."""

    def decides(read: Access) -> bool:
        is_pointer = read.size == 8 and stopped.place_for(course.hart, read.value or 0) >= 0
        return not is_pointer and _changes_course(stopped, course, read.slot, None)

    shared = (r for r in course.reads if not stopped.regions.is_private(address_of(r.place)))
    deciding = filter(decides, itertools.islice(shared, MOST_READS_TRIED))
    for read in itertools.islice(deciding, MOST_WORDS):
        yield Read(address_of(read.place), read.size, read.scope)


def _shire_of(copy: LineCopy) -> int:
    return copy.owner // HARTS_PER_SHIRE if copy.level == "L1" else copy.owner


class PolledWord:
    def __init__(
        self, stopped: StoppedJob, hart: HartReport, read: Read, course: Course | None
    ) -> None:
        self._stopped, self._hart, self._read, self._course = stopped, hart, read, course
        self._place = stopped.place_for(hart, read.address)
        self._line = self._place & -LINE
        way = stopped.copies.on_the_way(hart, self._line, read.scope) if self._place >= 0 else ()
        self._way = list(way)

    @property
    def name(self) -> str:
        return self._stopped.regions.describe(self._place) if self._way else ""

    @property
    def signed(self) -> int:
        """The value that the hart sees."""
        return as_signed(self._value(self._way[0]), self._read.size)

    def lines(self, verb: str, *, has_hung: bool = False) -> Iterator[str]:
        if not self._way:
            yield f"{verb} {self._read.address:#_x}"
            return
        name, seen, newer = self.name, self._way[0], self.newer()
        is_just_below_zero = self._read.size >= 4 and -SMALL < self.signed < 0
        value = self.signed if is_just_below_zero else number(self._value(seen))
        yield f"{verb} {name} ({self._read.address:#_x}), which is {value} in {self._holder(seen)}"
        for copy in newer[:MOST_HOLDERS]:
            yield f"that is stale: {self._holder(copy)} holds {number(self._value(copy))}"
        if newer:
            yield f"missing: {self._cure(newer[0])}"
        elif has_hung and self._course:
            yield from self._why_not()

    def _why_not(self) -> Iterator[str]:
        """Say what would end the loop. A copy that holds 0 has most likely never been written."""
        seen, limit = self._value(self._way[0]), 1 << 8 * self._read.size
        copies = [*self._way, *self._stopped.copies.cached(self._line)]
        held = {self._value(each): each for each in copies}
        enders = [value for value in held if value != seen and self._ends_loop(value)]
        if any(enders):
            holder, value = self._holder(held[max(enders)]), number(max(enders))
            yield f"{holder} holds {value}, which would end the loop, but may be the older value"
            if self._read.scope == Scope.LOCAL and self._place >= DRAM_PLACE:
                yield "a local atomic sees only its own shire's writes; others' need global atomics"
        elif enders:
            return
        elif all(self._ends_loop((seen + step) % limit) for step in (1, 2, -1)):
            yield "any other value would end the loop, but nobody writes one"
        elif (awaited := self._awaited()) is not None:
            yield f"the loop would end at {number(awaited)}, but nobody writes {number(awaited)}"

    def newer(self) -> list[LineCopy]:
        """The copies with a later value. If the loop can be followed, it is one that ends it."""
        if not self._way:
            return []
        seen = self._value(self._way[0])
        # Below a dirty copy lies what it was made from. Below a clean one lies nothing older.
        pairs = itertools.takewhile(
            lambda pair: not pair[0].is_dirty, itertools.pairwise(self._way)
        )
        copies = [lower for _, lower in pairs]
        # A line may be dirty for another word, and hold an old value of this one.
        if self._course or not seen:
            copies = [
                *filter(self._has_own_value, self._stopped.copies.cached(self._line)),
                *copies,
            ]
        copies = [copy for copy in dict.fromkeys(copies) if self._value(copy) != seen]
        return [copy for copy in copies if not self._course or self._ends_loop(self._value(copy))]

    def _has_own_value(self, copy: LineCopy) -> bool:
        # Every hart may hold a clean copy, so those are passed over before the search.
        if not copy.is_dirty or copy in self._way:
            return False
        copies = self._stopped.copies
        l2s = (each for each in copies.cached(self._line) if each.level == "L2" != copy.level)
        below = next((l2 for l2 in l2s if l2.owner == _shire_of(copy)), copies.at_home(self._line))
        return self._value(copy) != self._value(below)

    def _ends_loop(self, value: int) -> bool:
        slot, course = (self._place, self._read.size), self._course
        return course is not None and _changes_course(self._stopped, course, slot, value)

    def _awaited(self) -> int | None:
        """The least value that would do, of those near the numbers that the loop works with."""
        assert self._course
        constants = (expand(self._stopped.text.fetch(pc) or 0)[1] for pc in self._course.ways)
        numbers = {abs(operands.get("imm", 0)) for operands in constants}
        numbers |= {*self._hart.x, *(read.value or 0 for read in self._course.reads)}
        tried = {each + step for each in numbers for step in (0, 1) if each < 1 << 32}
        fitting = (each for each in sorted(tried) if each < 1 << 8 * self._read.size)
        return next(filter(self._ends_loop, fitting), None)

    def _cure(self, source: LineCopy) -> str:
        if self._way[0].is_dirty:
            return "a line of its own for the word, since this hart's shire writes to the same one"
        scope, is_dram = self._read.scope, self._place >= DRAM_PLACE
        is_near = source.level != "home" and _shire_of(source) == self._hart.hart // HARTS_PER_SHIRE
        level = Level.L2 if not is_dram or (is_near and scope != Scope.GLOBAL) else Level.L3
        dropped = self._course.dropped.get(self._line, Level.L1) if self._course else Level.L1
        places = ["after the write"] * (source.is_dirty and source.level != level.name)
        places += ["in the loop"] * (max(scope, dropped) < level)
        return (
            f"evict_va to {level.name} {' and '.join(places)}; or " * bool(places)
            + "global atomics"
        )

    def _value(self, copy: LineCopy) -> int:
        return value_in(copy, self._place, self._read.size)

    def _holder(self, copy: LineCopy) -> str:
        home = "L3" if self._place >= DRAM_PLACE else "the L2SCP"
        names = {"L1": f"the L1 of hart {copy.owner}", "L2": f"the L2 of shire {copy.owner}"}
        return names.get(copy.level, home)
