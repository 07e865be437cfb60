"""One step of a shire: take the inbox, give harts their turns, and say what comes next."""

from memsys.access import Cause
from memsys.lifecycle import begin_memory_step, end_memory_step, take_message
from memsys.state import EVERY_HART_MASK, HARTS_PER_SHIRE, TICKS, ShireMemory, Wait
from noc.dice import one_in, pick, pick_bit
from noc.messages import (
    INSTRUCTION_TIME,
    Kind,
    Message,
    Status,
    after,
    first_in,
    is_in,
    kind_of,
    seal,
)
from noc.native.fibers import FLUSH_DENORMALS, new_fiber, set_float_mode, switch
from noc.native.primitives import call, count_bits, lowest_bit, next_bit, prefetch
from noc.native.routines import inlined, routine
from noc.native.structs import HOST_LINE, offset_of
from noc.stragglers import ONE_TURN, stragglers_of
from shires.bodies import give_up_body, keep_stack_records
from shires.esrs import take_esr_message
from shires.firmware import end_kernel, start_kernel
from shires.spin.parking import report_spinners, status_asleep, wake_spinners_if_due
from shires.stacks import note_busy
from shires.state import BRIEF_TURN, HOST_STACK_BYTES, HartState, ShireState
from shires.sync import holds_credits
from shires.tensor.transfers import take_transfer_message
from shires.timing.messages import take_timing_message
from shires.timing.state import ShireTimer
from shires.turns import TURN

SCHEDULER_STACK = offset_of(ShireMemory, "scheduler_stack")
TURN_COST = 16
# A step ends early when its outbox outgrows, or a hart has waited for, this part of its budget.
EARLY = 16
FREE_OUTBOXES = 4
WORK_FOR_AN_L2_USE = 256
HEAVY_SPANS = 16


@inlined
def _pass_time(shire: ShireState, hart: HartState, workers: int, work: int) -> None:
    """Advance the shire's time. The working harts share a turn's, and more polling takes none."""
    bit = 1 << hart.port.index
    workers |= shire.memory.runnable & ~shire.pollers | bit
    is_polling = hart.has_polled or hart.port.is_spinning
    if not (is_polling and shire.pollers & bit):
        shire.link.elapsed += work * INSTRUCTION_TIME // count_bits(workers)
    shire.pollers = shire.pollers & ~bit | (bit if is_polling else 0)


@inlined
def _give_host_stack(shire: ShireState, hart: HartState) -> None:
    """Harts that end in their first turn all use one, which stays in the host's cache."""
    hart.host_stack = lowest_bit(~shire.taken_host_stacks)
    shire.taken_host_stacks |= 1 << hart.host_stack
    top = shire.host_stacks + (hart.host_stack + 1) * HOST_STACK_BYTES
    hart.port.stack = new_fiber(top, shire.hart_entry)


@inlined
def take_turn(shire: ShireState, hart: HartState) -> None:
    memory, port = shire.memory, hart.port
    before, work_before = port.clock // TICKS, shire.work
    workers = memory.runnable & ~shire.pollers
    memory.writer_spins, hart.has_polled = port.is_spinning, False
    if not port.stack:
        _give_host_stack(shire, hart)
    switch(memory.pointer + SCHEDULER_STACK, port.stack, hart.pointer)
    while hart.needs_code:
        set_float_mode(shire.host_float_mode)
        hart.needs_code = not call(shire.code.translate, hart.pointer)
        set_float_mode(FLUSH_DENORMALS)
        switch(memory.pointer + SCHEDULER_STACK, port.stack, hart.pointer)
    memory.writer_spins = False

    retired = port.clock // TICKS - before
    shire.link.retired += retired
    _pass_time(shire, hart, workers, retired + shire.work - work_before)
    shire.work += max(retired, TURN // 4) if hart.has_polled else retired + TURN_COST
    shire.turns += 1
    if not port.is_spinning or (port.waits_for >= Wait.CREDIT and port.waits_for != Wait.CHANGE):
        memory.changes += 1
    if port.waits_for != Wait.ENDED or retired > BRIEF_TURN:
        note_busy(hart)
    if port.waits_for == Wait.ENDED:
        shire.ended |= 1 << port.index
        shire.taken_host_stacks &= ~(1 << hart.host_stack)
        shire.link.faults += port.cause != Cause.NONE
        if shire.ended == EVERY_HART_MASK and not shire.timer:
            end_kernel(shire)


@routine
def _choose_turn_order(shire: ShireState) -> None:
    """Choose how turns go. Most seeds rank the harts, so that one runs far ahead of the rest.

    The ranks are the priorities of probabilistic concurrency testing (PCT).
    """
    dice = shire.memory.dice
    shire.is_ranked = pick(dice, 3) != 0
    shire.shortest_turn = TURN >> 4 * pick(dice, 4)
    for index in range(HARTS_PER_SHIRE * shire.is_ranked):
        shire.harts[index].rank = -pick(dice, 1024)


@routine
def _take_ranked_turn(shire: ShireState) -> None:
    runnable = shire.memory.runnable
    first = shire.harts[lowest_bit(runnable)]
    while runnable:
        if shire.harts[lowest_bit(runnable)].rank < first.rank:
            first = shire.harts[lowest_bit(runnable)]
        runnable &= runnable - 1
    take_turn(shire, first)
    if first.has_polled or shire.turns % HARTS_PER_SHIRE == 0 or one_in(shire.memory.dice, 16):
        first.rank = shire.turns


@inlined
def _prefetch_hart(hart: HartState) -> None:
    """Prefetch a hart's state, because a short turn consists mostly of the host's cache misses."""
    for offset in range(0, 4 * HOST_LINE, HOST_LINE):
        prefetch(hart.port.stack + offset)
        prefetch(hart.x.pointer + offset)


@inlined
def _take_next_turn(shire: ShireState) -> None:
    memory = shire.memory
    if shire.is_ranked:
        _take_ranked_turn(shire)
        return
    index = next_bit(memory.runnable, shire.next_hart)
    if one_in(memory.dice, 2):
        index = pick_bit(memory.dice, memory.runnable)
    shire.next_hart = index + 1
    _prefetch_hart(shire.harts[next_bit(memory.runnable, index + 1)])
    take_turn(shire, shire.harts[index])


@inlined
def _deliver(shire: ShireState, message: Message) -> None:
    memory, kind = shire.memory, kind_of(message)
    if kind == Kind.ABORT:
        if not shire.is_finished:
            report_spinners(shire)
            end_kernel(shire)
    elif kind == Kind.TIMING:
        take_timing_message(ShireTimer(shire.timer), message)
    elif kind >= Kind.READY:
        if shire.harts.pointer:
            take_transfer_message(shire, message)
    elif kind >= Kind.ESR_WRITE:
        take_esr_message(shire, message)
    else:
        take_message(memory, message)
        while kind == Kind.ACK and memory.fetched and not shire.is_finished:
            index = pick_bit(memory.dice, memory.fetched)
            memory.fetched &= ~(1 << index)
            memory.runnable |= 1 << index
            if shire.link.budget:
                take_turn(shire, shire.harts[index])


@inlined
def _is_alone(shire: ShireState) -> bool:
    return count_bits(shire.memory.runnable) <= 1


@inlined
def _has_run_ahead(shire: ShireState, work: int, l2_uses: int) -> bool:
    """Tell whether the shire must stop for the others to catch up.

    A stop costs it the host's cache, so a shire that uses much memory goes further.
    """
    is_light = work >= WORK_FOR_AN_L2_USE * l2_uses
    return 0 < shire.link.span * (1 if is_light else HEAVY_SPANS) <= shire.link.elapsed


@routine
def _hold_stragglers(shire: ShireState) -> None:
    late = shire.memory.runnable & stragglers_of(shire.memory.index, shire.link.hold)
    shire.link.held_harts |= late
    shire.memory.runnable &= ~late


@routine
def _give_stragglers_a_turn(shire: ShireState) -> None:
    late = shire.memory.runnable & stragglers_of(shire.memory.index, shire.link.hold)
    while late:
        take_turn(shire, shire.harts[lowest_bit(late)])
        late &= late - 1 & shire.memory.runnable


@routine
def _run(shire: ShireState) -> int:
    link, memory, step_start = shire.link, shire.memory, shire.work
    was_alone = False
    first_l2_use = memory.l2_clock
    # In a free run the shires take turns at each outbox, which only pays for a large one.
    most_bytes = link.budget * (FREE_OUTBOXES if link.span else 1)
    while not shire.is_finished:
        if not link.budget:
            return Status.IDLE  # it only takes messages, while the chip comes to a stop
        if link.hold:
            _hold_stragglers(shire)
        wake_spinners_if_due(shire)
        if link.hold:
            _hold_stragglers(shire)
        if not memory.runnable:
            shire.slice_start = shire.work
            return Status.BUSY if link.held_harts else status_asleep(shire)
        work = shire.work - step_start
        if work:
            if shire.work - shire.slice_start >= link.budget:
                shire.slice_start = shire.work
                return Status.BUSY
            has_waited = memory.is_urgent and work * EARLY >= link.budget
            if has_waited or link.outbox_bytes * EARLY >= most_bytes:
                return Status.EAGER
            if _has_run_ahead(shire, work, memory.l2_clock - first_l2_use):
                return Status.BUSY
            # One hart has released this shire and others, which must not wait for a long step.
            if was_alone and holds_credits(shire) and not _is_alone(shire):
                return Status.EAGER
        was_alone = _is_alone(shire)
        _take_next_turn(shire)
    return Status.FINISHED


@routine
def begin_step(shire: ShireState) -> None:
    link = shire.link
    shire.host_float_mode = set_float_mode(FLUSH_DENORMALS)
    if shire.is_fresh:
        shire.is_fresh = False
        start_kernel(shire)
        _choose_turn_order(shire)
    link.retired = link.elapsed = 0
    begin_memory_step(shire.memory)
    message = first_in(link.inbox)
    while is_in(link.inbox, message):
        _deliver(shire, message)
        message = after(message)


@inlined
def _is_done_with_harts(shire: ShireState) -> bool:
    """Tell whether nobody will look at them again."""
    is_clean = shire.is_finished != 0 and shire.ended == EVERY_HART_MASK and not shire.link.faults
    return is_clean and not shire.timer and not shire.code.probes


@routine
def end_step(shire: ShireState, status: int) -> None:
    link = shire.link
    link.status = status
    if end_memory_step(shire.memory) and link.status != Status.BUSY:
        link.status = Status.EAGER
    link.awaited = shire.memory.unacked_homes
    if shire.harts.pointer and _is_done_with_harts(shire):
        keep_stack_records(shire)
        give_up_body(shire)
    seal(link)
    set_float_mode(shire.host_float_mode)


@routine
def step(shire: ShireState) -> None:
    begin_step(shire)
    if shire.link.hold >= ONE_TURN and shire.link.budget and not shire.is_finished:
        _give_stragglers_a_turn(shire)
    status = _run(shire)
    shire.memory.runnable |= shire.link.held_harts
    shire.link.held_harts = 0
    end_step(shire, status)
