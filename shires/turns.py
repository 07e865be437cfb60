"""What runs on a hart's own stack: its regions of code, turn after turn."""

from memsys.access import Cause
from memsys.addresses import is_dram, locate
from memsys.cache.l1 import digest_dirty_lines
from memsys.cache.polled_words import has_used_l1
from memsys.ports import end_hart, give_way, park
from memsys.state import ANYTHING, TICKS, Wait
from noc.dice import pick
from noc.native.primitives import call, digest, is_below, scramble
from noc.native.routines import routine, separate
from noc.native.structs import WORD, Words, offset_of
from shires.periods import seek_period, unevenness
from shires.state import CompiledRegion, HartState
from shires.tensor.queue import land_due, land_what_can

TURN = 4096
LONGEST_ANCHOR_LIFETIME = 4096
STATE_WORDS = (offset_of(HartState, "needs_code") - offset_of(HartState, "f")) // WORD


@routine
def _has_come_round(hart: HartState) -> bool:
    """Whether an earlier turn ended in this same state. Brent's method finds long cycles."""
    state = digest(Words(hart.f.pointer), STATE_WORDS) + scramble(hart.port.pc)
    state += digest_dirty_lines(hart.port.l1)
    is_repeat, hart.last_digest = state == hart.last_digest, state
    hart.turns_since_anchor += 1
    if not is_repeat:
        hart.port.word_count, hart.period = ANYTHING, 0
    if state == hart.anchor or is_repeat:
        hart.port.memory.changes += state != hart.anchor
        hart.anchor, hart.anchor_lifetime = (
            state,
            2 * hart.turns_since_anchor if not is_repeat else 1,
        )
        hart.turns_since_anchor, hart.port.is_spinning = 0, True
        return True
    if hart.turns_since_anchor >= hart.anchor_lifetime:
        hart.anchor_lifetime = min(2 * hart.anchor_lifetime + 1, LONGEST_ANCHOR_LIFETIME)
        hart.anchor, hart.turns_since_anchor, hart.port.is_spinning = state, 0, False
    return False


@routine
def _begin_turn(hart: HartState) -> None:
    """Seeded turns start short and grow, so that a long run is not much slower with a seed."""
    port, length = hart.port, TURN + unevenness(hart)
    if not port.is_spinning and port.memory.is_seeded:
        shortest = min(hart.shire.shortest_turn + port.clock // TICKS // 16, TURN)
        length = max(shortest, TURN >> pick(port.memory.dice, 16)) + unevenness(hart)
    port.limit = port.clock + (hart.period if hart.period else length * TICKS)
    hart.turn_start, port.word_count = port.clock, 0
    if not hart.turns_since_anchor:
        hart.changes_at_anchor = port.memory.changes


@separate
def _end_turn(hart: HartState) -> None:
    port = hart.port
    hart.has_polled = port.limit == 0
    if hart.queued:
        land_due(hart, port.clock)
    has_come_round = _has_come_round(hart)
    if has_come_round or hart.has_polled or hart.shire.timer:
        hart.full_turns = 0
    else:
        seek_period(hart, hart.last_digest)
    if has_come_round:
        if hart.queued or hart.is_transferring or has_used_l1(port, hart.turn_start):
            port.word_count = ANYTHING
        if hart.queued:
            land_what_can(hart)
        hart.shire.spinners |= 1 << port.index
        # What changed while it went round may have come after its poll, and woke only the others.
        hart.shire.changes_seen = min(hart.shire.changes_seen, hart.changes_at_anchor)
        park(port, Wait.CHANGE, 0)
    else:
        give_way(port)
    _begin_turn(hart)


@separate
def _ask_for_code(hart: HartState, hot_region: CompiledRegion) -> None:
    """Python must not run on this small stack, so the scheduler makes the call."""
    hart.needs_code, hart.hot_region = True, hot_region
    give_way(hart.port)
    if hart.needs_code:
        hart.needs_code = False
        end_hart(hart.port, Cause.NOT_MODELLED, 0)


@separate
def _stray(hart: HartState) -> None:
    port = hart.port
    place = locate(port.memory.geometry, port.memory.index, port.pc)
    end_hart(port, Cause.UNKNOWN_CODE if is_dram(place) else Cause.FETCH_FAULT, port.pc)


@routine
def run_hart(hart: HartState) -> None:
    port, code = hart.port, hart.shire.code
    _begin_turn(hart)
    while True:
        offset = port.pc - code.start
        if not is_below(offset, code.nbytes):
            _stray(hart)
        region = CompiledRegion(code.regions[hart.frm * code.nbytes + offset >> 1])
        if not region.pointer:
            if not code.is_code[offset]:
                _stray(hart)
            _ask_for_code(hart, region)
            continue
        clock = port.clock
        may_end_turn = call(region.code, hart.pointer)
        heat = region.heat
        if heat:
            region.heat = max(0, heat - (port.clock - clock))
            if heat <= port.clock - clock:
                _ask_for_code(hart, region)
        if may_end_turn and port.clock >= port.limit:
            _end_turn(hart)


@routine
def trap(hart: HartState, cause: int) -> None:
    end_hart(hart.port, cause, 0)
