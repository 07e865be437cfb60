"""Checks a write against other accesses to its line, and follows the cache operations on it."""

from etdist.check.copies import (
    WRITE_BYTES,
    cached_copy,
    level_of,
    shares_l1,
    show_write,
    value_in,
    versions_in,
    write_at,
    write_count,
)
from etdist.check.findings import keep, report
from etdist.check.launches import is_history
from etdist.check.ordering import actor, expect_wait, is_complete, is_ordered
from etdist.check.paths import both_atomic, is_cached_above, meeting_level, path_of
from etdist.check.state import EVICTS_KEPT, READS_KEPT, Blame, Checker, Line, Problem, Write
from memsys.access import Level
from memsys.addresses import LINE, is_dram
from memsys.observation import FENCE, OBSERVATION_BYTES, Act, Observation, Path
from noc.native.containers import extend, length
from noc.native.primitives import compare_lines, copy, fill, merge_line
from noc.native.routines import routine
from shires.tensor.queue import TensorEvent

VERSIONS = 251  # a prime, so that no everyday loop ends on the version that it began with


@routine
def _problem_with(checker: Checker, seen: Observation, line: Line, write: Write) -> int:
    """-1 if there is none."""
    now, level = checker.now, meeting_level(seen.place, write.access, checker.now)
    overlap = write.access.mask & now.mask
    if is_history(checker, write.access):
        return -1
    if shares_l1(write, seen.copy) or (overlap and both_atomic(write.access, now)):
        return -1
    if not is_ordered(checker, write.access):
        if overlap:
            return Problem.DATA_RACE if overlap & ~line.flags else -1
        is_cached = is_cached_above(write.access, level) or is_cached_above(now, level)
        return Problem.FALSE_SHARING if is_cached else -1
    # Still dirty above, so its write-back may come after this write.
    is_dirty = write.level < level and not write.blame
    return Problem.LOST_WRITE if is_dirty and is_cached_above(write.access, level) else -1


@routine
def _check_against_others(checker: Checker, seen: Observation, line: Line) -> int:
    """Returns the blame."""
    now, blame = checker.now, 0
    for index in range(write_count(line)):
        write = write_at(line, index)
        problem = _problem_with(checker, seen, line, write)
        if problem >= 0:
            finding = report(checker, problem, seen.place, write.access)
            mask = write.access.mask & (now.mask if problem == Problem.DATA_RACE else -1)
            show_write(finding, line, write, mask)
            finding.got = value_in(seen.pointer + OBSERVATION_BYTES, mask)
            finding.has_values &= not now.act & Act.ATOMIC
            finding.needed = meeting_level(seen.place, write.access, now)
            share = Blame.RACE if problem == Problem.DATA_RACE else Blame.LOSS
            write.blame, blame = write.blame | share, blame | share
    for index in range(READS_KEPT):
        read = line.reads[index]
        is_conflict = read.mask & now.mask & ~line.flags and not both_atomic(read, now)
        if is_conflict and not is_ordered(checker, read):
            finding = report(checker, Problem.DATA_RACE, seen.place, read)
            finding.needed = meeting_level(seen.place, read, now)
    return blame


@routine
def _overflows_stack(checker: Checker, seen: Observation, line: Line) -> bool:
    """A hart may be handed a pointer into a lower stack, but only after its owner has used it."""
    if line.stack_owner <= checker.now.hart:
        return False
    for index in range(write_count(line)):
        access = write_at(line, index).access
        if access.hart == line.stack_owner and is_ordered(checker, access):
            return False
    finding = report(checker, Problem.STACK_OVERFLOW, seen.place, checker.now)
    finding.needed = line.stack_owner
    line.flags = -1  # the rest follows from this
    return True


@routine
def _record(checker: Checker, seen: Observation, line: Line) -> Write:
    now, index, same = checker.now, 0, Write(0)
    event = FENCE
    if now.act & Act.TENSOR:
        is_store = path_of(now) == Path.TENSOR_STORE
        event = TensorEvent.STORE if is_store else actor(checker).scratchpad_load_event
    while index < write_count(line):
        write = write_at(line, index)
        write.access.mask &= ~now.mask
        if not write.access.mask:
            line.writes.used -= WRITE_BYTES
            if index < write_count(line):
                copy(write.pointer, write_at(line, write_count(line)).pointer, WRITE_BYTES)
            continue
        index += 1
        access, is_untouched = (
            write.access,
            not write.cache_ops[0].pc and write.level == level_of(seen.copy),
        )
        is_same = access.hart == now.hart and access.pc == now.pc and access.epoch == now.epoch
        if is_same and is_untouched and write.itself.ticket == length(actor(checker).waits[event]):
            same = write
    if same.pointer:
        same.access.mask |= now.mask
        return same
    write = Write(extend(line.writes, WRITE_BYTES))
    fill(write.pointer, 0, WRITE_BYTES)
    keep(write.access, now)
    write.copy, write.level = seen.copy, level_of(seen.copy)
    expect_wait(checker, write.itself, event)
    return write


@routine
def check_write(checker: Checker, seen: Observation, line: Line) -> None:
    now = checker.now
    overflows = _overflows_stack(checker, seen, line)
    blame = Blame.LOSS if overflows else _check_against_others(checker, seen, line)
    _record(checker, seen, line).blame |= blame
    line.version = line.version % VERSIONS + 1
    fill(checker.stamp.pointer, line.version, LINE)
    merge_line(line.latest.pointer, checker.stamp.pointer, now.mask)
    merge_line(versions_in(checker, line, seen.copy), line.latest.pointer, now.mask)
    merge_line(line.values.pointer, seen.pointer + OBSERVATION_BYTES, now.mask)
    line.blank &= ~now.mask
    if level_of(seen.copy) != Path.HOME:
        keep(cached_copy(checker, seen.copy).last_write, now)


@routine
def note_cache_op(checker: Checker, seen: Observation, line: Line) -> None:
    now, agent = checker.now, actor(checker)
    if level_of(seen.copy) != Path.HOME:
        evict = agent.evicts[agent.evict_count & EVICTS_KEPT - 1]
        agent.evict_count += 1
        evict.place, evict.version = seen.place, line.version
        evict.old = compare_lines(versions_in(checker, line, seen.copy), line.latest.pointer)
        expect_wait(checker, evict.op, TensorEvent.CACHE_OP)
    reaches_home = seen.detail >= Level.L3 or not is_dram(seen.place)
    for index in range(write_count(line)):
        write = write_at(line, index)
        if write.access.launch != now.launch:
            continue
        is_own = write.access.hart == now.hart
        is_in_l2 = write.level == Path.L2 and write.access.hart >> 6 == now.hart >> 6
        if is_own and write.unfenced_op and is_complete(checker, write.itself):
            write.unfenced_op = write.cache_ops[0].pc = write.cache_ops[1].pc = 0  # a second try
        if is_own and not write.cache_ops[0].pc:
            expect_wait(checker, write.cache_ops[0], TensorEvent.CACHE_OP)
            is_store = not write.access.act & (Act.ATOMIC | Act.TENSOR) and write.level != Path.HOME
            if is_store and not is_complete(checker, write.itself):
                write.unfenced_op = now.pc
        op = write.cache_ops[1]
        is_first = (is_own or is_in_l2) and not op.pc
        # The writer's own operation is the one that its signal follows.
        if reaches_home and (is_first or (is_own and op.hart != now.hart)):
            expect_wait(checker, op, TensorEvent.CACHE_OP)
