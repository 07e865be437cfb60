"""Twins are stores of the same value to the same bytes, by harts that nothing orders.

They are harmless if every cache that writes the line back has all that the others have written.
"""

from etdist.check.arena import take
from etdist.check.copies import write_at, write_count
from etdist.check.findings import ACCESS_BYTES, keep, report
from etdist.check.ordering import is_ordered
from etdist.check.paths import is_cached_above, l1_of, meeting_level
from etdist.check.state import Access, Blame, Checker, Line, Problem, Visitor, Write
from etdist.check.visitors import visitor_of
from memsys.observation import OBSERVATION_BYTES, Observation, is_update
from noc.native.primitives import compare_lines
from noc.native.routines import inlined, routine

MOST_TWINS = 64  # that a line keeps


@inlined
def twin_bytes(checker: Checker, seen: Observation, line: Line) -> int:
    """Return a mask of the bytes in which the current write is a twin."""
    now, shared, has_rival = checker.now, 0, False
    if is_update(now.act):
        return 0
    for index in range(write_count(line)):
        access = write_at(line, index).access
        if access.mask & now.mask:
            if is_update(access.act):
                return 0
            shared |= access.mask & now.mask
            has_rival |= not is_ordered(checker, access)
    if not has_rival:
        return 0
    line.is_doubtful = True
    is_same = not compare_lines(seen.pointer + OBSERVATION_BYTES, line.values.pointer) & shared
    return shared if is_same else 0


@routine
def _owe(checker: Checker, visitor: Visitor, own: Access, other: Access) -> None:
    if is_cached_above(own, meeting_level(visitor.line.place, own, other)):
        if not visitor.last_write.pointer:
            visitor.last_write = Access(take(checker.arena, ACCESS_BYTES))
            visitor.next_debtor, checker.debtors = checker.debtors, visitor
        visitor.lacks |= other.mask
        keep(visitor.last_write, own)


@routine
def defer_false_sharing(checker: Checker, holder: Visitor, write: Write) -> None:
    """Each of the two writers may yet store what the other has."""
    _owe(checker, holder, checker.now, write.access)
    _owe(checker, visitor_of(checker, holder.line, l1_of(write.access)), write.access, checker.now)


@routine
def settle_twins(checker: Checker) -> None:
    """Report the harts of ended shires that never stored what their copies lacked."""
    debtor = checker.debtors
    while debtor.pointer:
        line, lacks = debtor.line, debtor.lacks & ~debtor.stored
        if lacks and checker.ended >> (debtor.who >> 6) & 1:
            keep(checker.now, debtor.last_write)
            for index in range(write_count(line)):
                write = write_at(line, index)
                if write.access.mask & lacks:
                    finding = report(checker, Problem.FALSE_SHARING, line.place, write.access)
                    finding.needed = meeting_level(line.place, write.access, checker.now)
                    write.blame |= Blame.LOSS
                    lacks &= ~write.access.mask
            debtor.lacks = 0
        debtor = debtor.next_debtor
