"""Checks a read against the latest writes of its bytes."""

from etdist.check.copies import shares_l1, show_write, value_in, versions_in, write_at, write_count
from etdist.check.findings import keep, report
from etdist.check.launches import has_ended, is_history
from etdist.check.ordering import actor, is_complete, is_ordered
from etdist.check.paths import both_atomic, is_cached_above, meeting_level, path_of
from etdist.check.state import (
    EVICTS_KEPT,
    READS_KEPT,
    Blame,
    Checker,
    Completion,
    Finding,
    Line,
    Problem,
    Write,
)
from memsys.observation import FENCE, LONG_SPIN, OBSERVATION_BYTES, Act, Observation, Path
from noc.native.primitives import compare_lines, scramble
from noc.native.routines import routine


@routine
def _unfinished_step(checker: Checker, write: Write, level: int) -> Completion:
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
    if path_of(write.access) == Path.L1 or write.access.act & Act.ATOMIC or is_own:
        return Completion(0)
    return Completion(0) if is_complete(checker, write.itself) else write.itself


@routine
def _unawaited_evict(checker: Checker, place: int, line: Line) -> Completion:
    """One that the read needs, because the copy was stale or has become so. May be null."""
    agent = actor(checker)
    for back in range(min(agent.evict_count, EVICTS_KEPT)):
        evict = agent.evicts[agent.evict_count - 1 - back & EVICTS_KEPT - 1]
        if is_complete(checker, evict.op):
            break
        is_needed = evict.old & checker.now.mask or evict.version != line.version
        if evict.place == place and is_needed:
            return evict.op
    return Completion(0)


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
    old = compare_lines(versions_in(checker, line, seen.copy), line.latest.pointer)
    finding.is_on_its_way = not old & overlap
    return finding


@routine
def _check_spin(checker: Checker, seen: Observation, line: Line, missed: Write) -> None:
    """A stale flag is a fault only if the loop never gets anything newer. `missed` may be null."""
    spin, mask = actor(checker).spin, checker.now.mask
    is_atomic = checker.now.act & Act.ATOMIC  # then there are no bytes, but versions will do
    data = versions_in(checker, line, seen.copy) if is_atomic else seen.pointer + OBSERVATION_BYTES
    value = value_in(data, mask)
    if spin.place != seen.place or spin.mask != mask:
        if spin.complaint.pointer or (spin.count and not missed.pointer):
            return
        spin.place, spin.mask, spin.count = seen.place, mask, 0
    elif spin.value != value or (spin.complaint.pointer and not missed.pointer):
        if spin.complaint.pointer:
            spin.complaint.times -= 1
        spin.complaint, spin.count = Finding(0), 0
    spin.value = value
    spin.count += 1
    if missed.pointer and spin.count >= LONG_SPIN and not spin.complaint.pointer:
        _report_read(checker, Problem.STALE_POLL, seen, line, missed)
        spin.complaint = checker.latest


@routine
def _check_ordered(
    checker: Checker, seen: Observation, line: Line, write: Write, lacks: int
) -> None:
    now, level = checker.now, meeting_level(seen.place, write.access, checker.now)
    # Data in a flag's line travels with the flag.
    if level == Path.L1 or (line.flags and not lacks and path_of(write.access) == Path.L1):
        return
    step = _unfinished_step(checker, write, level)
    problem = Problem.MISSING_WAIT
    if step.pointer and step.event == FENCE:
        problem = Problem.UNFENCED_STORE
    is_published = not step.pointer and write.level >= level
    if is_published and write.access.hart != now.hart and is_cached_above(now, level):
        step, problem = _unawaited_evict(checker, seen.place, line), Problem.UNAWAITED_EVICT
    if write.unfenced_op:
        problem = Problem.MISSING_FENCE
    elif not step.pointer:
        if not lacks and (write.level >= level or not has_ended(checker, write.access)):
            return
        is_stuck = path_of(write.access) == Path.TENSOR_STORE and write.level != Path.HOME
        problem = Problem.COALESCING if is_stuck else Problem.STALE_READ

    finding = _report_read(checker, problem, seen, line, write)
    finding.op_pc = write.unfenced_op
    if step.pointer and not write.unfenced_op:
        finding.needed, finding.op_pc = step.event, step.pc


@routine
def _remember(checker: Checker, line: Line) -> None:
    """Later writes are checked against a few reads. One that this follows is of no more use."""
    now = checker.now
    chosen = line.reads[scramble(now.hart + now.pc) & READS_KEPT - 1]
    for index in range(READS_KEPT):
        read = line.reads[index]
        if read.mask and read.hart == now.hart and read.epoch == now.epoch and read.act == now.act:
            read.mask |= now.mask
            return
        if not read.mask or (not read.mask & ~now.mask and is_ordered(checker, read)):
            chosen = read
    keep(chosen, now)


@routine
def check_read(checker: Checker, seen: Observation, line: Line) -> None:
    now, data = checker.now, seen.pointer + OBSERVATION_BYTES
    is_atomic, missed = now.act & Act.ATOMIC, Write(0)
    if now.mask & line.blank & ~line.flags and not is_atomic:
        report(checker, Problem.NEVER_WRITTEN, seen.place, now)
    old = compare_lines(versions_in(checker, line, seen.copy), line.latest.pointer)
    # Versions move as a write is posted. The bytes show one that has not arrived yet.
    different = 0 if is_atomic else compare_lines(data, line.values.pointer)
    for index in range(write_count(line)):
        write = write_at(line, index)
        overlap = write.access.mask & now.mask
        # Between legs every write arrives, and the host may then change the bytes.
        has_arrived = write.access.act & Act.ATOMIC or write.access.leg < now.leg
        lacks = overlap & (old if has_arrived else old | different)
        if not overlap or is_history(checker, write.access):
            continue
        if both_atomic(write.access, now):
            level = meeting_level(seen.place, write.access, now)
            is_apart = is_cached_above(write.access, level) or is_cached_above(now, level)
            if is_apart and (lacks or not is_ordered(checker, write.access)):
                report(checker, Problem.MIXED_ATOMICS, seen.place, write.access)
                write.blame |= Blame.LOSS
        elif overlap & line.flags:
            missed = write if lacks else missed
        elif not is_ordered(checker, write.access):
            _report_read(checker, Problem.DATA_RACE, seen, line, write)
        elif not shares_l1(write, seen.copy):
            # Racing writers may all have written the same, and then any of their copies will do.
            is_wrong = overlap & different and not write.access.act & Act.ATOMIC
            if not write.blame or (write.blame == Blame.RACE and is_wrong):
                _check_ordered(checker, seen, line, write, lacks)
    if not now.act & Act.WRITE:
        _remember(checker, line)
        if now.mask & line.flags and line.stack_owner <= now.hart:
            _check_spin(checker, seen, line, missed)
