"""Keeps one finding for each problem and pair of instructions."""

from etdist.check.state import MOST_FINDINGS, Access, Checker, Finding
from noc.native.primitives import copy, scramble
from noc.native.routines import inlined, routine
from noc.native.structs import size_of

ACCESS_BYTES = size_of(Access)
INDEX_MASK = 4 * MOST_FINDINGS - 1


@inlined
def keep(target: Access, source: Access) -> None:
    copy(target.pointer, source.pointer, ACCESS_BYTES)


@routine
def report(checker: Checker, problem: int, place: int, first: Access) -> Finding:
    """Note a problem between `first` and the current access. The caller adds the details."""
    second = checker.now
    slot = scramble(scramble(first.pc + problem) + second.pc) & INDEX_MASK
    while checker.index[slot]:
        known = Finding(checker.index[slot])
        if known.problem == problem and known.first.pc == first.pc and known.second.pc == second.pc:
            known.times += 1
            checker.latest = known
            return checker.repeat
        slot = slot + 1 & INDEX_MASK
    if checker.found == MOST_FINDINGS:
        checker.latest = checker.repeat
        return checker.repeat
    finding = checker.latest = checker.findings[checker.found]
    checker.found += 1
    checker.index[slot] = finding.pointer
    finding.problem, finding.place, finding.times = problem, place, 1
    finding.ordered_at = checker.actor.acquired_at
    keep(finding.first, first)
    keep(finding.second, second)
    return finding


@routine
def earlier(checker: Checker, hart: int, pc: int) -> Access:
    """An access to name in a report, of which only this much is known."""
    access = checker.earlier
    access.hart, access.pc, access.mask, access.act = hart, pc, 0, 0
    access.launch = checker.now.launch
    return access


@inlined
def withdraw(complaint: Finding) -> Finding:
    """Take back one time that it was seen, if it is not null. Returns a null one."""
    if complaint.pointer:
        complaint.times -= 1
    return Finding(0)
