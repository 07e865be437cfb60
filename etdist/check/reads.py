"""Checks a read against the latest writes of its bytes."""

from etdist.check.copies import shares_l1, show_write, value_in, versions_in, write_at, write_count
from etdist.check.findings import keep, report
from etdist.check.ordering import actor, is_complete, is_ordered
from etdist.check.paths import both_atomic, is_cached_above, meeting_level, path_of
from etdist.check.state import EVICTS_KEPT, READS_KEPT, Checker, Completion, Line, Problem, Write
from memsys.observation import OBSERVATION_BYTES, Act, Observation, Path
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
def _unawaited_evict(checker: Checker, place: int) -> Completion:
    agent = actor(checker)
    for back in range(min(agent.evict_count, EVICTS_KEPT)):
        evict = agent.evicts[agent.evict_count - 1 - back & EVICTS_KEPT - 1]
        if is_complete(checker, evict.op):
            break
        if evict.place == place:
            return evict.op
    return Completion(0)


@routine
def _check_ordered(
    checker: Checker, seen: Observation, line: Line, write: Write, lacks: int
) -> None:
    now, level = checker.now, meeting_level(seen.place, write.access, checker.now)
    if level == Path.L1:
        return
    step, problem = _unfinished_step(checker, write, level), Problem.MISSING_WAIT
    if not step.pointer and write.access.hart != now.hart and is_cached_above(now, level):
        step, problem = _unawaited_evict(checker, seen.place), Problem.UNAWAITED_EVICT
    if write.unfenced_op:
        problem = Problem.MISSING_FENCE
    elif not step.pointer:
        if not lacks:
            return
        is_stuck = path_of(write.access) == Path.TENSOR_STORE and write.level != Path.HOME
        problem = Problem.COALESCING if is_stuck else Problem.STALE_READ

    finding = report(checker, problem, seen.place, write.access)
    show_write(finding, line, write, write.access.mask & now.mask)
    finding.got = value_in(seen.pointer + OBSERVATION_BYTES, write.access.mask & now.mask)
    finding.has_values &= not now.act & Act.ATOMIC
    finding.needed, finding.op_pc = level, write.unfenced_op
    if step.pointer and not write.unfenced_op:
        finding.needed, finding.op_pc = step.event, step.pc


@routine
def _remember(checker: Checker, line: Line) -> None:
    """A later write is checked against a few reads. One that this read follows is of no more use."""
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
    is_atomic = now.act & Act.ATOMIC
    if now.mask & line.blank & ~line.flags and not is_atomic:
        report(checker, Problem.NEVER_WRITTEN, seen.place, now)
    old = compare_lines(versions_in(checker, line, seen.copy), line.latest.pointer)
    # Versions move as a write is posted. The bytes show one that has not arrived yet.
    different = 0 if is_atomic else compare_lines(data, line.values.pointer)
    for index in range(write_count(line)):
        write = write_at(line, index)
        overlap = write.access.mask & now.mask
        lacks = overlap & (old if write.access.act & Act.ATOMIC else old | different)
        if not overlap:
            continue
        if both_atomic(write.access, now):
            level = meeting_level(seen.place, write.access, now)
            is_apart = is_cached_above(write.access, level) or is_cached_above(now, level)
            if is_apart and (lacks or not is_ordered(checker, write.access)):
                report(checker, Problem.MIXED_ATOMICS, seen.place, write.access)
                write.is_reported = True
        elif overlap & line.flags:
            continue
        elif not is_ordered(checker, write.access):
            finding = report(checker, Problem.DATA_RACE, seen.place, write.access)
            show_write(finding, line, write, overlap)
            finding.got = value_in(data, overlap)
            finding.has_values &= not is_atomic
            finding.needed = meeting_level(seen.place, write.access, now)
        elif not write.is_reported and not shares_l1(write, seen.copy):
            _check_ordered(checker, seen, line, write, lacks)
    if not now.act & Act.WRITE:
        _remember(checker, line)
