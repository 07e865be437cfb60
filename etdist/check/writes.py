"""Checks a write against other accesses to its line, and follows the cache operations on it."""

from etdist.check.copies import (
    WRITE_BYTES,
    cached_copy,
    level_of,
    show_write,
    value_in,
    versions_in,
    write_at,
    write_count,
)
from etdist.check.findings import keep, report, withdraw
from etdist.check.launches import is_history
from etdist.check.ordering import expect_wait, is_complete, is_ordered
from etdist.check.paths import (
    both_atomic,
    can_race,
    is_cached_above,
    l1_of,
    meeting_level,
    path_of,
)
from etdist.check.state import Blame, Chain, Checker, Line, Problem, Visitor, Write
from etdist.check.twins import MOST_TWINS, defer_false_sharing, twin_bytes
from etdist.check.visitors import (
    cover,
    evict_copies,
    is_after_all,
    is_older,
    leave_trace,
    sure_level,
    visitor_of,
)
from memsys.access import Level
from memsys.addresses import LINE, is_dram
from memsys.observation import FENCE, OBSERVATION_BYTES, Act, Observation, Path, is_update
from noc.native.containers import extend, length
from noc.native.primitives import copy, fill, merge_line
from noc.native.routines import inlined, routine
from shires.tensor.queue import TensorEvent

VERSIONS = 251  # a prime, so that no everyday loop ends on the version that it began with


@inlined
def _problem_with(checker: Checker, line: Line, write: Write, twins: int) -> int:
    """-1 if there is none."""
    now, level = checker.now, meeting_level(line.place, write.access, checker.now)
    overlap = write.access.mask & now.mask
    if is_history(checker, write.access) or overlap & twins:
        return -1
    if not is_ordered(checker, write.access):
        if overlap:
            is_race = can_race(write.access.act, now.act, not overlap & ~line.flags)
            return Problem.DATA_RACE if is_race and not write.blame & Blame.LOSS else -1
        line.is_doubtful = True
        is_cached = is_cached_above(write.access, level) or is_cached_above(now, level)
        return Problem.FALSE_SHARING if is_cached else -1
    if (overlap and both_atomic(write.access, now)) or not is_cached_above(write.access, level):
        return -1
    # Still dirty above, so its write-back may come after this write.
    return Problem.LOST_WRITE if sure_level(checker, write) < level and not write.blame else -1


@routine
def _check_against_writes(checker: Checker, seen: Observation, holder: Visitor, twins: int) -> int:
    """Returns the blame."""
    now, line, blame = checker.now, holder.line, 0
    for index in range(write_count(line)):
        write = write_at(line, index)
        problem = _problem_with(checker, line, write, twins)
        if problem < 0:
            continue
        if not write.access.mask & now.mask and (twins or not write.access.mask & ~line.twins):
            defer_false_sharing(checker, holder, write)
            continue
        finding = report(checker, problem, seen.place, write.access)
        mask = write.access.mask & (now.mask if problem == Problem.DATA_RACE else -1)
        show_write(finding, line, write, mask)
        finding.got = value_in(seen.pointer + OBSERVATION_BYTES, mask)
        finding.has_values &= not is_update(now.act)
        finding.needed = meeting_level(seen.place, write.access, now)
        share = Blame.RACE if problem == Problem.DATA_RACE else Blame.LOSS
        write.blame, blame = write.blame | share, blame | share
    return blame


@routine
def _check_against_traces(checker: Checker, line: Line, chain: Chain, mask: int) -> None:
    now, trace = checker.now, chain.first
    while trace.pointer:
        other = trace.access
        overlap = other.mask & mask
        is_tensor_load = overlap and trace.wait.pc and not is_history(checker, other)
        if not is_ordered(checker, other):
            line.is_doubtful = True
            if overlap and can_race(other.act, now.act, not overlap & ~line.flags):
                finding = report(checker, Problem.DATA_RACE, line.place, other)
                finding.needed = meeting_level(line.place, other, now)
                trace.complaint = withdraw(trace.complaint)
        elif is_tensor_load and not is_complete(checker, trace.wait):
            report(checker, Problem.UNAWAITED_READ, line.place, other).needed = trace.wait.event
        trace = trace.next


@routine
def _check_stack(checker: Checker, line: Line) -> None:
    """A hart may be handed a pointer into a lower stack, but only after its owner has used it."""
    for index in range(write_count(line)):
        access = write_at(line, index).access
        if access.hart == line.stack_owner and is_ordered(checker, access):
            return
    report(checker, Problem.STACK_OVERFLOW, line.place, checker.now).needed = line.stack_owner
    line.is_ruined = True


@inlined
def _outlive(checker: Checker, line: Line, write: Write) -> None:
    """An update need not follow another. So what it replaces may still race with a third."""
    access = write.access
    is_flag = not access.mask & ~line.flags
    if not is_update(access.act):
        leave_trace(checker, visitor_of(checker, line, l1_of(access)), line.reads, access)
    elif can_race(access.act, Act.WRITE, is_flag):
        leave_trace(checker, visitor_of(checker, line, l1_of(access)), line.updates, access)


@routine
def _record(checker: Checker, seen: Observation, line: Line, twins: int) -> Write:
    now, index, same = checker.now, 0, Write(0)
    event = FENCE
    if now.act & Act.TENSOR:
        is_store = path_of(now) == Path.TENSOR_STORE
        event = TensorEvent.STORE if is_store else checker.actor.scratchpad_load_event
    while index < write_count(line):
        write = write_at(line, index)
        access = write.access
        if access.mask & now.mask and is_update(now.act):
            _outlive(checker, line, write)
        access.mask &= ~now.mask if access.hart == now.hart else ~now.mask | twins
        if not access.mask:
            line.writes.used -= WRITE_BYTES
            if index < write_count(line):
                copy(write.pointer, write_at(line, write_count(line)).pointer, WRITE_BYTES)
            continue
        index += 1
        is_same = access.hart == now.hart and access.pc == now.pc and access.epoch == now.epoch
        is_untouched = not write.cache_ops[0].pc and write.level == level_of(seen.copy)
        if is_same and is_untouched and write.itself.ticket == length(checker.actor.waits[event]):
            same = write
    if same.pointer:
        same.access.mask |= now.mask
        same.access.act &= now.act
        same.moment = checker.moment
        return same
    write = Write(extend(line.writes, WRITE_BYTES))
    fill(write.pointer, 0, WRITE_BYTES)
    keep(write.access, now)
    write.moment, write.level = checker.moment, level_of(seen.copy)
    expect_wait(checker, write.itself, event)
    return write


@routine
def check_write(checker: Checker, seen: Observation, holder: Visitor) -> None:
    now, line = checker.now, holder.line
    if line.stack_owner > now.hart:
        _check_stack(checker, line)
    twins = twin_bytes(checker, seen, line)
    new = now.mask & ~twins
    blame = Blame.LOSS if line.is_ruined else _check_against_writes(checker, seen, holder, twins)
    if is_update(now.act):
        if not is_after_all(checker, line.reads):
            _check_against_traces(checker, line, line.reads, new)
    elif new and not line.is_ruined:
        _check_against_traces(checker, line, line.reads, new)
        _check_against_traces(checker, line, line.updates, new)
        cover(line.reads, new)
        cover(line.updates, new)
    line.twins, line.crowded = line.twins & ~new | twins, line.crowded & ~new
    if new or write_count(line) < MOST_TWINS:
        _record(checker, seen, line, twins).blame |= blame
    else:
        line.crowded |= twins
    holder.stored |= now.mask
    line.version = line.version % VERSIONS + 1
    fill(checker.stamp.pointer, line.version, LINE)
    merge_line(line.latest.pointer, checker.stamp.pointer, new)
    merge_line(versions_in(checker, line, seen.copy), line.latest.pointer, now.mask)
    merge_line(line.values.pointer, seen.pointer + OBSERVATION_BYTES, now.mask)
    line.blank &= ~now.mask
    if level_of(seen.copy) != Path.HOME:
        keep(cached_copy(checker, seen.copy).last_write, now)


@routine
def _check_write_back(checker: Checker, holder: Visitor, own: Write) -> None:
    """The hart wrote into a copy that had been displaced. Else it would now undo others' writes."""
    line = holder.line
    for index in range(write_count(line)):
        write = write_at(line, index)
        level = meeting_level(line.place, write.access, own.access)
        is_open = not write.blame and write.access.mask & ~line.twins
        is_earlier = is_open and level != Path.L1 and write.moment < own.moment
        if is_earlier and is_older(holder.age, write, Path.L1, level):
            pc, checker.now.pc, checker.now.act = checker.now.pc, own.access.pc, own.access.act
            finding = report(checker, Problem.LOST_WRITE, line.place, write.access)
            show_write(finding, line, write, write.access.mask)
            finding.needed, checker.now.pc = level, pc
            write.blame |= Blame.LOSS


@routine
def note_cache_op(checker: Checker, seen: Observation, holder: Visitor) -> None:
    now, line = checker.now, holder.line
    reaches_home = seen.detail >= Level.L3 or not is_dram(seen.place)
    for index in range(write_count(line)):
        write = write_at(line, index)
        access = write.access
        if access.launch != now.launch or access.hart >> 6 != now.hart >> 6:
            continue
        is_own = l1_of(access) == holder.who
        if is_own and write.unfenced_op and is_complete(checker, write.itself):
            write.unfenced_op = write.cache_ops[0].pc = write.cache_ops[1].pc = 0  # a second try
        if is_own and not write.cache_ops[0].pc:
            if path_of(access) == Path.L1:
                _check_write_back(checker, holder, write)
            write.complaint = withdraw(write.complaint)
            expect_wait(checker, write.cache_ops[0], TensorEvent.CACHE_OP)
            is_store = not access.act & (Act.ATOMIC | Act.TENSOR) and path_of(access) != Path.HOME
            if is_store and not is_complete(checker, write.itself):
                write.unfenced_op = now.pc
        op = write.cache_ops[1]
        is_in_l2 = sure_level(checker, write) >= Path.L2 and is_ordered(checker, access)
        is_first = (is_own or is_in_l2) and not op.pc
        # The writer's own operation is the one that its signal follows.
        if reaches_home and (is_first or (is_own and op.hart != now.hart)):
            write.complaint = withdraw(write.complaint)
            expect_wait(checker, op, TensorEvent.CACHE_OP)
    if seen.mask:
        evict_copies(checker, holder, reaches_home)
