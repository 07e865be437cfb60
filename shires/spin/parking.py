"""Parks spinning harts, and wakes them when something that they could see has changed."""

from memsys.cache.polled_words import (
    may_poll_through_l1,
    may_see_change,
    must_fetch_to_see,
    needs_notices,
    tell_of_skipped_polls,
)
from memsys.ports import park
from memsys.state import HARTS_PER_SHIRE, NOT_JUST_POLLS, Wait
from noc.messages import Status
from noc.native.primitives import lowest_bit, next_bit
from noc.native.routines import inlined, routine
from shires.state import HartState, ShireState
from shires.tensor.queue import land_what_can

# While others work, spinning harts look again after this many turns.
SPINNERS_REST = 2 * HARTS_PER_SHIRE
# One spinner may refresh an L2 line that another has just looked at: then one pass proves nothing.
CONFIRMING_PASSES = 2


@inlined
def park_spinner(hart: HartState) -> None:
    port = hart.port
    is_plain = may_poll_through_l1(port, hart.turn_start, hart.misses_before_turn)
    if hart.queued or hart.is_transferring or is_plain:
        port.polled_count = NOT_JUST_POLLS
    if hart.queued:
        land_what_can(hart)
    hart.shire.spinners |= 1 << port.index
    # A change during this pass may have come after its poll, and then woke only the others.
    hart.shire.changes_seen = min(hart.shire.changes_seen, hart.changes_at_anchor)
    park(port, Wait.CHANGE, 0)


@inlined
def _is_scouting(hart: HartState) -> bool:
    waits_for = hart.port.waits_for
    return hart.port.clock == hart.shire.scout_left_at or Wait.LINE <= waits_for <= Wait.REPLY


@routine
def wake_spinners(shire: ShireState) -> None:
    """Let the parked harts go round again, if the shire has changed in a way that they can see."""
    memory = shire.memory
    if shire.has_scout and _is_scouting(shire.harts[shire.scout]):
        return
    shire.spinners_woken_at = shire.turns
    if memory.changes != shire.changes_seen or shire.has_scout:
        shire.changes_seen, shire.confirmations = memory.changes, CONFIRMING_PASSES
    elif memory.runnable or memory.ack_waiters or memory.frames_fetching:
        return
    elif shire.confirmations and memory.l2_clock != shire.l2_clock_seen:
        shire.confirmations -= 1
    else:
        return
    shire.l2_clock_seen = memory.l2_clock
    spinners, index, shire.has_scout = shire.spinners, shire.scout, False
    while spinners and not shire.has_scout:
        index = next_bit(spinners, index + 1)
        spinners &= ~(1 << index)
        if may_see_change(shire.harts[index].port):
            memory.runnable |= 1 << index
            # In a free run one scout fetches the word. Most spinners on a lock then stay parked.
            if shire.link.span and must_fetch_to_see(shire.harts[index].port):
                shire.scout, shire.has_scout = index, True
                shire.scout_left_at = shire.harts[index].port.clock
    shire.spinners &= ~memory.runnable


@inlined
def wake_spinners_if_due(shire: ShireState) -> None:
    is_due = shire.has_scout or shire.turns > shire.spinners_woken_at + SPINNERS_REST
    if shire.spinners and (is_due or not shire.memory.runnable):
        wake_spinners(shire)


@inlined
def status_asleep(shire: ShireState) -> int:
    """Tell the NoC whether a write elsewhere could wake this shire, in which no hart can run."""
    spinners = shire.spinners
    while spinners:
        if needs_notices(shire.harts[lowest_bit(spinners)].port):
            return Status.WATCHING
        spinners &= spinners - 1
    return Status.IDLE


@routine
def report_spinners(shire: ShireState) -> None:
    """Show the race checker the polls that parked harts have skipped, as the run is aborted."""
    for index in range(HARTS_PER_SHIRE):
        if shire.spinners >> index & 1:
            tell_of_skipped_polls(shire.harts[index].port)
