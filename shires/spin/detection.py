"""Tells whether a hart is spinning, from a digest of its state at the end of each turn.

This is Brent's method of finding cycles. The digest of one turn, the anchor, is kept and compared
with those of later turns. Each anchor is kept twice as long as the last, so long cycles show too.
"""

from memsys.cache.l1 import digest_dirty_lines
from memsys.state import NOT_JUST_POLLS
from noc.native.primitives import digest, scramble
from noc.native.routines import inlined, routine
from noc.native.structs import WORD, Words, offset_of
from shires.spin.periods import seek_period
from shires.state import HartState

LONGEST_ANCHOR_LIFETIME = 4096  # turns
STATE_WORDS = (offset_of(HartState, "needs_code") - offset_of(HartState, "f")) // WORD


@routine
def _repeats_earlier_state(hart: HartState) -> bool:
    """Tell whether this turn ends in the state that the last one, or the anchor, ended in."""
    state = digest(Words(hart.f.pointer), STATE_WORDS) + scramble(hart.port.pc)
    state += digest_dirty_lines(hart.port.l1)
    repeats_last_turn, hart.last_digest = state == hart.last_digest, state
    hart.turns_since_anchor += 1
    if not repeats_last_turn:
        hart.port.polled_count, hart.period = NOT_JUST_POLLS, 0
    if state == hart.anchor or repeats_last_turn:
        hart.port.memory.changes += state != hart.anchor
        hart.anchor_lifetime = 1 if repeats_last_turn else 2 * hart.turns_since_anchor
        hart.anchor, hart.turns_since_anchor, hart.port.is_spinning = state, 0, True
        return True
    if hart.turns_since_anchor >= hart.anchor_lifetime:
        hart.anchor_lifetime = min(2 * hart.anchor_lifetime + 1, LONGEST_ANCHOR_LIFETIME)
        hart.anchor, hart.turns_since_anchor, hart.port.is_spinning = state, 0, False
    return False


@inlined
def detect_spin(hart: HartState) -> bool:
    """Tell whether the turn that is ending has completed a pass round a spin."""
    is_spin = _repeats_earlier_state(hart)
    if is_spin or hart.has_polled or hart.shire.timer:
        hart.full_turns = 0
    else:
        seek_period(hart, hart.last_digest)
    return is_spin
