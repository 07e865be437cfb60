"""Follows the versions of each byte as lines move between caches."""

from etdist.check.findings import keep, report
from etdist.check.state import Blame, Checker, Copy, Finding, Line, Problem, Write
from memsys.observation import COPY_BITS, Observation, Path, is_update
from noc.native.containers import enter, find
from noc.native.primitives import compare_lines, lowest_bit, merge_line
from noc.native.routines import inlined, routine
from noc.native.structs import Bytes, Words, size_of

WRITE_BYTES = size_of(Write)


@inlined
def line_at(checker: Checker, place: int) -> Line:
    return Line(Words(find(checker.lines, place >> 6))[0])


@inlined
def write_count(line: Line) -> int:
    return line.writes.used // WRITE_BYTES


@inlined
def write_at(line: Line, index: int) -> Write:
    return Write(line.writes.data.pointer + index * WRITE_BYTES)


@inlined
def level_of(copy: int) -> int:
    return copy & 3


@inlined
def cached_copy(checker: Checker, copy: int) -> Copy:
    return Copy(enter(checker.copies, copy >> 2))


@inlined
def versions_in(checker: Checker, line: Line, copy: int) -> int:
    if level_of(copy) == Path.HOME:
        return line.at_home.pointer
    return cached_copy(checker, copy).versions.pointer


@routine
def value_in(data: int, mask: int) -> int:
    """Of the first run of bytes in the mask, up to 8."""
    first, value = lowest_bit(mask), 0
    for n in range(min(lowest_bit(~(mask >> first)), min(8, 64 - first))):
        value |= Bytes(data)[first + n] << 8 * n
    return value


@routine
def show_write(finding: Finding, line: Line, write: Write, mask: int) -> None:
    finding.level, finding.first.mask = write.level, mask
    finding.written = value_in(line.values.pointer, mask)
    finding.has_values = not is_update(write.access.act)


@routine
def _report_lost(checker: Checker, seen: Observation, line: Line, write: Write, lost: int) -> None:
    culprit = cached_copy(checker, seen.copy).last_write
    if not write.blame and culprit.pc and not line.is_ruined:
        keep(checker.now, culprit)
        finding = report(checker, Problem.LOST_WRITE, seen.place, write.access)
        show_write(finding, line, write, lost)
        finding.needed = level_of(seen.detail)
    write.blame |= Blame.LOSS


@routine
def move(checker: Checker, seen: Observation) -> None:
    line = line_at(checker, seen.place)
    source, target = versions_in(checker, line, seen.copy), versions_in(checker, line, seen.detail)
    level = level_of(seen.detail)
    if level > level_of(seen.copy):
        old = compare_lines(source, line.latest.pointer) & seen.mask
        lost = old & ~compare_lines(target, line.latest.pointer)
        # No hart can wait for another shire's last evictions, so they publish only by luck.
        has_ended = checker.ended >> (seen.copy >> COPY_BITS + 2) & 1
        for index in range(write_count(line)):
            write = write_at(line, index)
            if write.access.mask & lost and write.level >= level:
                _report_lost(checker, seen, line, write, write.access.mask & lost)
            elif write.access.mask & seen.mask & ~old and not has_ended:
                write.level = max(write.level, level)
        if level != Path.HOME:
            last_write = cached_copy(checker, seen.copy).last_write
            keep(cached_copy(checker, seen.detail).last_write, last_write)
    else:
        cached_copy(checker, seen.detail).last_write.pc = 0
    merge_line(target, source, seen.mask)
