"""A step of a timed shire. Harts take turns within a window of modelled time.

The *floor* is the time of the earliest hart that is not waiting for another.
"""

from memsys.state import BANKS, EVERY_HART_MASK, HARTS_PER_SHIRE, Wait
from memsys.timing.costs import CYCLE, ENDED, NEVER
from memsys.timing.records import Note, send_note
from memsys.timing.requester import send_log
from memsys.timing.shire_cache import plan_banks
from noc.messages import SERVICE, Status
from noc.native.primitives import count_bits, lowest_bit, next_bit
from noc.native.routines import inlined, routine
from shires.firmware import end_kernel
from shires.scheduler import begin_step, end_step, take_turn
from shires.spin.parking import wake_spinners, wake_spinners_if_due
from shires.state import ShireState
from shires.timing.microcache import plan_survey
from shires.timing.pacing import measure_share, share_minion
from shires.timing.state import ShireTimer, is_settled, likely_time
from shires.timing.system import end_time, time_kernel_end

# How far a hart may run past its shire's floor, and past the other shires'. Both grow with the time
# since harts last met, which keeps the error of running out of order a small part of that time.
SHORTEST_TURN, LONGEST_TURN = 128 * CYCLE, 4096 * CYCLE
SHORT_TURN = 512 * CYCLE
NARROWEST_WINDOW, WIDEST_WINDOW = 1024 * CYCLE, 262144 * CYCLE
# For a hart that polls, or does a global atomic.
NEAR = 64 * CYCLE
MOST_UNWOVEN = 2048
FULL_OUTBOX = 256 << 10
# A step has about as many far reads as came before it, so that harts soon learn if they are calm.
FEWEST_READS, MOST_READS = 2048, 65536
# Each pass starts at another hart, since whoever books a bank first gets it.
ROTATION = 23
CONVOY = 256  # reads


@inlined
def _active(shire: ShireState, clock: ShireTimer) -> int:
    return shire.memory.runnable | clock.awaiting_memory


@routine
def floor_of(shire: ShireState, clock: ShireTimer) -> int:
    floor, active = NEVER, _active(shire, clock)
    for index in range(HARTS_PER_SHIRE):
        floor = min(floor, clock.likely_times[index] | NEVER * (~active >> index & 1))
    return floor


@routine
def _after_turn(shire: ShireState, clock: ShireTimer, index: int) -> None:
    """Keeps what each pass reads of all harts in one place, for the host's cache."""
    timer, bit = clock.timers[index], 1 << index
    clock.likely_times[index] = likely_time(timer)
    awaits = Wait.LINE <= shire.harts[index].port.waits_for <= Wait.REPLY
    clock.awaiting_memory = clock.awaiting_memory & ~bit | bit * awaits
    clock.with_unsent |= bit * (timer.me.logged != timer.me.sent)


@inlined
def _take_timed_turn(shire: ShireState, clock: ShireTimer, index: int, edge: int) -> None:
    timer = clock.timers[index]
    share_minion(timer, clock.timers[index ^ 1], _active(shire, clock) >> (index ^ 1) & 1 != 0)
    timer.me.deadline = timer.me.now + timer.load_lead + edge - clock.likely_times[index]
    timer.must_be_first = False
    take_turn(shire, shire.harts[index])
    timer.must_be_first |= shire.harts[index].has_polled
    measure_share(timer, clock.timers[index ^ 1])
    _after_turn(shire, clock, index)


@routine
def _pass(shire: ShireState, clock: ShireTimer, floor: int) -> int:
    """Returns 0 if any hart ran, else the floor of the other shires that would let one."""
    quiet = floor - clock.cache.last_meeting
    turn = min(max(quiet >> 2, SHORTEST_TURN), LONGEST_TURN)
    edge = floor + turn
    clock.splits_loads = turn <= SHORT_TURN
    if floor < NEVER:
        plan_banks(clock.cache, floor, turn == LONGEST_TURN)
        plan_survey(clock, floor)
    window = min(max(quiet >> 1, NARROWEST_WINDOW), WIDEST_WINDOW)
    wanted, remaining, index = NEVER, shire.memory.runnable, clock.passes * ROTATION
    clock.passes += 1
    clock.cache.rivals = max(1, count_bits(remaining) // BANKS)
    while remaining and not shire.is_finished:
        index = next_bit(remaining, index)
        remaining &= ~(1 << index)
        timer, time = clock.timers[index], clock.likely_times[index]
        if time >= edge:
            continue
        lead = min(max(NEAR, timer.leeway), window) if timer.must_be_first else window
        if time >= floor + lead or timer.me.logged - timer.me.woven > MOST_UNWOVEN:
            continue
        if timer.must_settle and not is_settled(timer):
            continue
        if time >= min(clock.others, clock.in_flight) + lead:
            wanted = min(wanted, time - lead + 1)
        else:
            _take_timed_turn(shire, clock, index, edge)
            wanted = 0
    return wanted


@inlined
def _report(shire: ShireState, clock: ShireTimer, floor: int, wanted: int, is_cut: bool) -> None:
    while clock.with_unsent:
        send_log(clock.timers[lowest_bit(clock.with_unsent)].me)
        clock.with_unsent &= clock.with_unsent - 1
    send_note(shire.link, SERVICE, Note.FLOOR | is_cut << 4, wanted, floor)
    if clock.in_flight < NEVER:
        send_note(shire.link, SERVICE, Note.IN_FLIGHT, 0, clock.in_flight)
    if floor == NEVER:
        clock.others = 0  # nobody will tell it while it sleeps


@inlined
def _is_in_convoy(clock: ShireTimer) -> bool:
    """Tell whether its harts wait for the same lines, behind each other's long queues."""
    return clock.cache.blind_follows >= CONVOY


@inlined
def _count_unsettled(clock: ShireTimer) -> int:
    count = 0
    for index in range(HARTS_PER_SHIRE):
        count += not is_settled(clock.timers[index])
    return count


@routine
def _await_write_back(shire: ShireState, clock: ShireTimer) -> None:
    """Harts run ahead of their true time. The other shires must not see the end that early."""
    end = end_time(clock)
    if _count_unsettled(clock):
        _report(shire, clock, ENDED, NEVER, False)
    elif clock.others < end:
        _report(shire, clock, ENDED, end, False)
    else:
        end_kernel(shire)


@routine
def _end(shire: ShireState, clock: ShireTimer) -> int:
    """The firmware's work starts at the true time of the last hart."""
    if not clock.has_ended and not _count_unsettled(clock):
        time_kernel_end(shire)
        _after_turn(shire, clock, 0)
        clock.has_ended = True
    _report(shire, clock, NEVER, NEVER, False)
    return Status.FINISHED if clock.has_ended else Status.IDLE


@routine
def _run(shire: ShireState, clock: ShireTimer) -> int:
    start, wanted = shire.work, 0
    reads, clock.cache.blind_follows = clock.cache.far_reads, 0
    most_reads = reads + min(max(reads, FEWEST_READS), MOST_READS)
    while not wanted and not shire.is_finished and shire.ended != EVERY_HART_MASK:
        if not shire.link.budget:
            return Status.IDLE  # it only takes messages, while the chip comes to a stop
        # Else the writer of a flag could go on to write its line again, and hold them up till then.
        if shire.spinners and floor_of(shire, clock) < clock.wakes_until:
            wake_spinners(shire)
        wake_spinners_if_due(shire)
        is_full = shire.link.outbox_bytes > FULL_OUTBOX or clock.cache.far_reads > most_reads
        if shire.work - start >= shire.link.budget or is_full:
            _report(shire, clock, floor_of(shire, clock), NEVER, _is_in_convoy(clock))
            # A busy shire may run on before it hears from the weave.
            may_go_on = clock.in_flight == NEVER and not _is_in_convoy(clock)
            return Status.BUSY if may_go_on else Status.EAGER
        wanted = _pass(shire, clock, floor_of(shire, clock))
    if shire.ended == EVERY_HART_MASK and not shire.is_finished:
        _await_write_back(shire, clock)
        if not shire.is_finished:
            return Status.IDLE
    if shire.is_finished:
        return _end(shire, clock)
    _report(shire, clock, floor_of(shire, clock), wanted, wanted < NEVER and _is_in_convoy(clock))
    return Status.WATCHING if shire.spinners else Status.IDLE


@routine
def timed_step(shire: ShireState) -> None:
    clock = ShireTimer(shire.timer)
    clock.in_flight, changes = NEVER, shire.memory.changes
    turns = shire.turns
    begin_step(shire)
    # A hart runs as soon as its line comes.
    may_have_run = clock.awaiting_memory if shire.turns != turns else 0
    while may_have_run:
        _after_turn(shire, clock, lowest_bit(may_have_run))
        may_have_run &= may_have_run - 1
    if shire.spinners and shire.memory.changes != changes:
        wake_spinners(shire)
    end_step(shire, _run(shire, clock))
