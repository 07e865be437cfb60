"""Checks a read against the latest writes of its bytes."""

from etdist.check.copies import show_write, value_in, versions_in, write_at, write_count
from etdist.check.findings import report, withdraw
from etdist.check.launches import has_ended, is_history
from etdist.check.ordering import expect_wait, is_complete, is_ordered
from etdist.check.paths import both_atomic, can_race, is_cached_above, meeting_level, path_of
from etdist.check.state import (
    TENB_READ,
    TENSOR_READ,
    Access,
    Blame,
    Checker,
    Completion,
    Finding,
    Line,
    Problem,
    Visitor,
    Write,
)
from etdist.check.visitors import is_after_all, is_older, leave_trace, sure_level
from memsys.addresses import byte_mask
from memsys.observation import (
    FENCE,
    LONG_SPIN,
    OBSERVATION_BYTES,
    Act,
    Observation,
    Path,
    is_update,
    uses_unwritten,
)
from noc.native.primitives import compare_lines, lowest_bit
from noc.native.routines import inlined, routine
from noc.native.structs import WORD

FINE = -1


@inlined
def _is_signal_or_sum(line: Line, access: Access) -> bool:
    """An atomic that only stores data needs a fence, as other stores do."""
    is_signal = access.mask & (line.flags | line.heard)
    return bool(access.act & Act.ATOMIC and (is_update(access.act) or is_signal))


@routine
def _unfinished_step(checker: Checker, line: Line, write: Write, level: int) -> Completion:
    """What the write still lacks a wait or a fence for, on its way to `level`. May be null."""
    op = write.cache_ops[level == Path.HOME]
    if is_complete(checker, op):
        return Completion(0)
    if op.pc and is_cached_above(write.access, level):
        return op
    is_own = (
        write.access.hart == checker.now.hart
        and not (write.access.act ^ checker.now.act) & Act.TENSOR
    )
    if path_of(write.access) == Path.L1 or _is_signal_or_sum(line, write.access) or is_own:
        return Completion(0)
    return Completion(0) if is_complete(checker, write.itself) else write.itself


@inlined
def _is_unpublished(checker: Checker, write: Write, level: int) -> bool:
    return is_cached_above(write.access, level) and sure_level(checker, write) < level


@routine
def _problem_of_ordered(checker: Checker, holder: Visitor, write: Write, lacks: int) -> int:
    """`lacks` is a mask of the write's bytes that the read has missed."""
    line, path = holder.line, path_of(checker.now)
    level = meeting_level(line.place, write.access, checker.now)
    # Data in a flag's line travels with the flag.
    if level == Path.L1 or (line.flags and not lacks and path_of(write.access) == Path.L1):
        return FINE
    if write.unfenced_op:
        return Problem.MISSING_FENCE
    step = _unfinished_step(checker, line, write, level)
    if step.pointer:
        return Problem.UNFENCED_STORE if step.event == FENCE else Problem.MISSING_WAIT
    is_published = not _is_unpublished(checker, write, level)
    needs_evict = is_published and is_older(holder.evicted, write, path, level)
    if needs_evict and not is_complete(checker, holder.evict):
        return Problem.UNAWAITED_EVICT
    is_stuck = path_of(write.access) == Path.TENSOR_STORE and write.level != Path.HOME
    if lacks or (write.level < level and has_ended(checker, write.access)):
        return Problem.COALESCING if is_stuck else Problem.STALE_READ
    is_old = is_older(holder.age if path == Path.L1 else holder.l2.age, write, path, level)
    return Problem.STALE_READ if is_old or not is_published else FINE


@routine
def _report_read(
    checker: Checker, problem: int, seen: Observation, line: Line, write: Write
) -> Finding:
    now, finding = checker.now, report(checker, problem, seen.place, write.access)
    overlap = write.access.mask & now.mask
    show_write(finding, line, write, overlap)
    finding.got = value_in(seen.pointer + OBSERVATION_BYTES, overlap)
    finding.has_values &= not now.act & Act.ATOMIC
    finding.needed = meeting_level(seen.place, write.access, now)
    finding.level = sure_level(checker, write)
    old = compare_lines(versions_in(checker, line, seen.copy), line.latest.pointer) & overlap
    has_missed = finding.has_values and finding.got != finding.written
    finding.is_on_its_way = not old and has_missed
    finding.is_luck = not old and not has_missed and write.level >= finding.needed
    return finding


@routine
def _report_ordered(
    checker: Checker, problem: int, seen: Observation, holder: Visitor, write: Write
) -> None:
    finding = _report_read(checker, problem, seen, holder.line, write)
    finding.op_pc = write.unfenced_op
    step = _unfinished_step(checker, holder.line, write, finding.needed)
    step = holder.evict if problem == Problem.UNAWAITED_EVICT else step
    if step.pointer and not write.unfenced_op:
        finding.needed, finding.op_pc = step.event, step.pc


@routine
def _check_spin(checker: Checker, seen: Observation, line: Line, missed: Write) -> None:
    """A stale flag is a fault only if the loop never gets anything newer. `missed` may be null."""
    spin, mask = checker.actor.spin, checker.now.mask
    is_atomic = checker.now.act & Act.ATOMIC  # then there are no bytes, but versions will do
    data = versions_in(checker, line, seen.copy) if is_atomic else seen.pointer + OBSERVATION_BYTES
    value = value_in(data, mask)
    if spin.place != seen.place or spin.mask != mask:
        if spin.complaint.pointer or (spin.count and not missed.pointer):
            return
        spin.place, spin.mask, spin.count = seen.place, mask, 0
    elif spin.value != value or (spin.complaint.pointer and not missed.pointer):
        spin.complaint, spin.count = withdraw(spin.complaint), 0
    spin.value = value
    spin.count += 1
    if missed.pointer and spin.count >= LONG_SPIN and not spin.complaint.pointer:
        _report_read(checker, Problem.STALE_POLL, seen, line, missed).is_luck = False
        spin.complaint = checker.latest


@routine
def _check_seen_flag(checker: Checker, seen: Observation, line: Line, write: Write) -> None:
    """The read has got the flag. That is luck if no cache operation ever sends it."""
    level = meeting_level(line.place, write.access, checker.now)
    is_luck = write.level >= level and _is_unpublished(checker, write, level)
    if is_luck and not write.complaint.pointer and not write.blame:
        _report_read(checker, Problem.STALE_POLL, seen, line, write)
        write.complaint = checker.latest


@routine
def _check_blank(checker: Checker, line: Line) -> Finding:
    """Returns the complaint, which may be null."""
    now = checker.now
    # A struct that is copied in small pieces has some that are only padding.
    word = byte_mask(lowest_bit(now.mask) & -WORD, WORD)
    is_padding = line.stack_owner >= 0 and now.act & Act.COPIED and word & ~line.blank
    if is_padding or not uses_unwritten(now.act, now.mask, line.blank):
        line.is_doubtful |= not now.act & Act.TENSOR
        return Finding(0)
    report(checker, Problem.NEVER_WRITTEN, line.place, now).second.mask = now.mask & line.blank
    return checker.latest


@inlined
def _lacking(checker: Checker, write: Write, old: int, different: int) -> int:
    # Between legs every write arrives, and the host may then change the bytes.
    has_arrived = write.access.act & Act.ATOMIC or write.access.leg < checker.now.leg
    return write.access.mask & checker.now.mask & (old if has_arrived else old | different)


@routine
def _sure_twins(checker: Checker, holder: Visitor, old: int, different: int) -> int:
    """Of the stores of one value, any will do. Return the bytes for which the read has one."""
    line = holder.line
    sure = line.crowded & ~different
    for index in range(write_count(line)):
        write = write_at(line, index)
        if write.access.mask & checker.now.mask & ~sure and is_ordered(checker, write.access):
            lacks = _lacking(checker, write, old, different)
            if _problem_of_ordered(checker, holder, write, lacks) == FINE:
                sure |= write.access.mask
    return sure & line.twins


@inlined
def _mixes_atomics(checker: Checker, line: Line, write: Write, lacks: int) -> bool:
    level = meeting_level(line.place, write.access, checker.now)
    is_apart = is_cached_above(write.access, level) or is_cached_above(checker.now, level)
    return is_apart and (lacks != 0 or not is_ordered(checker, write.access))


@routine
def _check_updates(checker: Checker, line: Line) -> None:
    now, trace = checker.now, line.updates.first
    while trace.pointer:
        update = trace.access
        if can_race(update.act, now.act, False) and not is_ordered(checker, update):
            line.is_doubtful = True
            if update.mask & now.mask & ~line.flags:
                finding = report(checker, Problem.DATA_RACE, line.place, update)
                finding.needed = meeting_level(line.place, update, now)
                return
        trace = trace.next


@routine
def check_read(checker: Checker, seen: Observation, holder: Visitor) -> None:
    """An atomic that writes comes here too, but its races are left to `check_write`."""
    now, line, missed, complaint = checker.now, holder.line, Write(0), Finding(0)
    is_read, data = not now.act & Act.WRITE, seen.pointer + OBSERVATION_BYTES
    needs_value = is_read or is_update(now.act)
    if line.blank and needs_value:
        complaint = _check_blank(checker, line)
    old = compare_lines(versions_in(checker, line, seen.copy), line.latest.pointer)
    # Versions move as a write is posted. The bytes show one that has not arrived yet.
    different = 0 if now.act & Act.ATOMIC else compare_lines(data, line.values.pointer)
    sure = _sure_twins(checker, holder, old, different) if line.twins & now.mask else 0
    for index in range(write_count(line)):
        write = write_at(line, index)
        overlap, lacks = write.access.mask & now.mask, _lacking(checker, write, old, different)
        if is_history(checker, write.access) or (overlap and not overlap & ~sure):
            continue
        if (
            overlap
            and both_atomic(write.access, now)
            and _mixes_atomics(checker, line, write, lacks)
        ):
            report(checker, Problem.MIXED_ATOMICS, seen.place, write.access)
            write.blame |= Blame.LOSS
        elif overlap & line.flags and (is_read or now.act & Act.POLL):
            if lacks:
                missed = write
            else:
                _check_seen_flag(checker, seen, line, write)
        elif not is_ordered(checker, write.access):
            line.is_doubtful = True
            if overlap and is_read and can_race(write.access.act, now.act, False):
                _report_read(checker, Problem.DATA_RACE, seen, line, write)
        elif needs_value and (not write.blame or (write.blame == Blame.RACE and lacks)):
            problem = _problem_of_ordered(checker, holder, write, lacks)
            line.is_doubtful |= problem != FINE
            if overlap and problem != FINE:
                _report_ordered(checker, problem, seen, holder, write)
    if is_read and now.mask & line.flags:
        _check_spin(checker, seen, line, missed)
    if is_read and now.mask & ~line.flags:
        if not is_after_all(checker, line.updates):
            _check_updates(checker, line)
        trace = leave_trace(checker, holder, line.reads, now)
        trace.complaint = complaint if complaint.pointer else trace.complaint
        if now.act & Act.TENSOR:
            event = TENB_READ if now.pc == checker.actor.tenb_pc else TENSOR_READ
            expect_wait(checker, trace.wait, event)
