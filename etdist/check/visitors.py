"""What each hart has done to a line: its earlier accesses, and the copy that it may still hold.

Whether a line is displaced is luck. So these copies last until they are evicted, and a write gets
only as far as cache operations take it.
"""

from etdist.check.arena import take
from etdist.check.clocks import time_of
from etdist.check.findings import keep
from etdist.check.ordering import expect_wait
from etdist.check.paths import l1_of, path_of
from etdist.check.state import Access, Age, Chain, Checker, Finding, Line, Trace, Visitor, Write
from memsys.addresses import is_dram
from memsys.observation import Path
from memsys.state import MAX_HARTS
from noc.native.primitives import scramble
from noc.native.routines import inlined, routine
from noc.native.structs import size_of
from shires.tensor.queue import TensorEvent

VISITOR_BYTES, TRACE_BYTES = size_of(Visitor), size_of(Trace)


@routine
def visitor_of(checker: Checker, line: Line, who: int) -> Visitor:
    """`who` is a hart, or MAX_HARTS plus a shire."""
    bucket = scramble(line.place) + who & checker.bucket_mask
    visitor = Visitor(checker.visitors[bucket])
    while visitor.pointer and (visitor.who != who or visitor.line.pointer != line.pointer):
        visitor = visitor.next
    if not visitor.pointer:
        visitor = Visitor(take(checker.arena, VISITOR_BYTES))
        visitor.line, visitor.who, visitor.next = line, who, Visitor(checker.visitors[bucket])
        checker.visitors[bucket] = visitor.pointer
    return visitor


@inlined
def holder_of(checker: Checker, line: Line) -> Visitor:
    """Return the visitor that has the copies which the current access may meet."""
    shire, holder = checker.now.hart >> 6, visitor_of(checker, line, l1_of(checker.now))
    if not holder.l2.pointer:
        holder.l2 = visitor_of(checker, line, MAX_HARTS + shire)
    if holder.age.in_l1 <= checker.swept_at[shire]:
        holder.age.in_l1 = holder.age.in_l2 = 0
    if holder.l2.age.in_l2 <= checker.swept_at[shire]:
        holder.l2.age.in_l2 = 0
    return holder


@inlined
def fill_copies(checker: Checker, holder: Visitor) -> None:
    path, below = path_of(checker.now), holder.l2.age
    if path == Path.TENSOR_STORE:
        below.in_l2 = 0
    elif path == Path.L2 or (path == Path.L1 and not holder.age.in_l1):
        if not below.in_l2 and is_dram(holder.line.place):
            below.in_l2 = checker.moment
        if path == Path.L1:
            holder.age.in_l1, holder.age.in_l2 = checker.moment, below.in_l2


@inlined
def evict_copies(checker: Checker, holder: Visitor, reaches_home: bool) -> None:
    age, below, evicted = holder.age, holder.l2.age, holder.evicted
    if age.in_l1 or (reaches_home and below.in_l2):
        evicted.in_l1, evicted.in_l2 = age.in_l1, age.in_l2 if age.in_l1 else below.in_l2
        expect_wait(checker, holder.evict, TensorEvent.CACHE_OP)
    age.in_l1 = age.in_l2 = 0
    below.in_l2 = 0 if reaches_home else below.in_l2


@inlined
def is_older(age: Age, write: Write, path: int, level: int) -> bool:
    """Tell whether an access would miss the write in such a copy. The two meet at `level`."""
    if path == Path.L1 and 0 < age.in_l1 < write.moment:
        return True
    return path <= Path.L2 and level == Path.HOME and 0 < age.in_l2 < write.moment


@inlined
def sure_level(checker: Checker, write: Write) -> int:
    """Return how far the write has got without luck."""
    path = path_of(write.access)
    if path > Path.L2 or write.moment <= checker.swept_at[write.access.hart >> 6]:
        return write.level
    if path == Path.L1 and not write.cache_ops[0].pc:
        return Path.L1
    return write.level if write.cache_ops[1].pc else min(write.level, Path.L2)


@routine
def leave_trace(checker: Checker, visitor: Visitor, chain: Chain, access: Access) -> Trace:
    """Put an access into a chain. It replaces the visitor's earlier ones of its kind there."""
    trace, same, spare = visitor.traces, Trace(0), Trace(0)
    while trace.pointer:
        old, is_here = trace.access, trace.chain.pointer == chain.pointer
        if is_here and old.act == access.act and old.hart == access.hart:
            if old.epoch == access.epoch and old.pc == access.pc:
                same = trace
            else:
                old.mask &= ~access.mask
        if not trace.chain.pointer or (is_here and not old.mask):
            spare = trace
        trace = trace.next_own
    chain.known_to = 0
    if same.pointer:
        same.access.mask |= access.mask
        return same
    if not spare.pointer:
        spare = Trace(take(checker.arena, TRACE_BYTES))
        spare.next_own, visitor.traces = visitor.traces, spare
    if not spare.chain.pointer:
        spare.chain, spare.next, chain.first = chain, chain.first, spare
    keep(spare.access, access)
    spare.wait.pc, spare.complaint = 0, Finding(0)
    return spare


@routine
def is_after_all(checker: Checker, chain: Chain) -> bool:
    """Test quickly whether the hart's clock is after a whole chain, as it is after a barrier."""
    clock, trace = checker.actor.clock, chain.first
    if not trace.pointer or (clock.root.pointer and chain.known_to == clock.root.serial):
        return True
    while trace.pointer:
        if trace.access.mask and time_of(clock, trace.access.hart) < trace.access.epoch:
            return False
        trace = trace.next
    chain.known_to = clock.root.serial if clock.root.pointer else 0
    return True


@routine
def cover(chain: Chain, mask: int) -> None:
    """Forget the accesses to bytes that a store has taken over."""
    trace, chain.first = chain.first, Trace(0)
    while trace.pointer:
        following = trace.next
        trace.access.mask &= ~mask
        if trace.access.mask:
            trace.next, chain.first = chain.first, trace
        else:
            trace.chain = Chain(0)
        trace = following
