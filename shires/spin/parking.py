"""Parks spinning harts, and wakes them when something that they could see has changed."""

from memsys.cache.polled_words import (
    has_used_l1,
    may_see_change,
    needs_notices,
    tell_of_skipped_polls,
)
from memsys.ports import park
from memsys.state import HARTS_PER_SHIRE, NOT_JUST_POLLS, Wait
from noc.messages import Status
from noc.native.primitives import lowest_bit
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
    if hart.queued or hart.is_transferring or has_used_l1(port, hart.turn_start):
        port.polled_count = NOT_JUST_POLLS
    if hart.queued:
        land_what_can(hart)
    hart.shire.spinners |= 1 << port.index
    # A change during this pass may have come after its poll, and then woke only the others.
    hart.shire.changes_seen = min(hart.shire.changes_seen, hart.changes_at_anchor)
    park(port, Wait.CHANGE, 0)


@routine
def wake_spinners(shire: ShireState) -> None:
    """Let the parked harts go round again, if the shire has changed in a way that they can see."""
    memory = shire.memory
    shire.spinners_woken_at = shire.turns
    if memory.changes != shire.changes_seen:
        shire.changes_seen, shire.confirmations = memory.changes, CONFIRMING_PASSES
    elif memory.runnable or memory.ack_waiters or memory.frames_fetching:
        return
    elif shire.confirmations and memory.l2_clock != shire.l2_clock_seen:
        shire.confirmations -= 1
    else:
        return
    shire.l2_clock_seen = memory.l2_clock
    spinners = shire.spinners
    while spinners:
        index = lowest_bit(spinners)
        spinners &= spinners - 1
        if may_see_change(shire.harts[index].port):
            memory.runnable |= 1 << index
    shire.spinners &= ~memory.runnable


@inlined
def wake_spinners_if_due(shire: ShireState) -> None:
    if shire.spinners and (
        not shire.memory.runnable or shire.turns > shire.spinners_woken_at + SPINNERS_REST
    ):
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
