"""What runs on a hart's own stack: its regions of code, turn after turn."""

from memsys.access import Cause
from memsys.addresses import is_dram, locate
from memsys.ports import end_hart, give_way
from memsys.state import TICKS
from noc.dice import pick
from noc.native.primitives import call, is_below
from noc.native.routines import inlined, routine, separate
from shires.spin.detection import detect_spin
from shires.spin.parking import park_spinner
from shires.spin.periods import unevenness
from shires.stacks import follow_calls_if_observed
from shires.state import CompiledRegion, HartState
from shires.tensor.queue import land_due

TURN = 4096  # instructions
MODES = 16


@inlined
def mode_of_code(hart: HartState) -> int:
    """Code is translated for a rounding mode and, by the low bit, for all lanes or for any."""
    return hart.frm << 1 | (hart.masks & 0xFF == 0xFF)


@routine
def _begin_turn(hart: HartState) -> None:
    """Seeded turns start short and grow, so that a long run is not much slower with a seed."""
    port, length = hart.port, TURN + unevenness(hart)
    if not port.is_spinning and port.memory.is_seeded:
        shortest = min(hart.shire.shortest_turn + port.clock // TICKS // 16, TURN)
        length = max(shortest, TURN >> pick(port.memory.dice, 16)) + unevenness(hart)
    port.limit = port.clock + (hart.period if hart.period else length * TICKS)
    hart.turn_start, hart.misses_before_turn, port.polled_count = port.clock, port.l1_misses, 0
    if not hart.turns_since_anchor:
        hart.changes_at_anchor = port.memory.changes


@separate
def _end_turn(hart: HartState) -> None:
    port = hart.port
    hart.has_polled = port.limit == 0
    if hart.queued:
        land_due(hart, port.clock)
    if detect_spin(hart):
        park_spinner(hart)
    else:
        give_way(port)
    _begin_turn(hart)


@separate
def _ask_for_code(hart: HartState, hot_region: CompiledRegion) -> None:
    """Have the scheduler call Python for a translation. Python cannot run on this small stack."""
    hart.needs_code, hart.hot_region = True, hot_region
    give_way(hart.port)
    if hart.needs_code:
        hart.needs_code = False
        end_hart(hart.port, Cause.NOT_MODELLED, 0)


@separate
def _fail_fetch(hart: HartState) -> None:
    port = hart.port
    place = locate(port.memory.geometry, port.memory.index, port.pc)
    end_hart(port, Cause.UNKNOWN_CODE if is_dram(place) else Cause.FETCH_FAULT, port.pc)


@routine
def run_hart(hart: HartState) -> None:
    port, code = hart.port, hart.shire.code
    follow_calls_if_observed(hart)
    _begin_turn(hart)
    while True:
        offset = port.pc - code.start
        if not is_below(offset, code.nbytes):
            _fail_fetch(hart)
        region = CompiledRegion(code.regions[mode_of_code(hart) * code.nbytes + offset >> 1])
        if not region.pointer:
            if not code.is_code[offset]:
                _fail_fetch(hart)
            _ask_for_code(hart, region)
            continue
        clock = port.clock
        may_end_turn = call(region.code, hart.pointer)
        ticks_until_hot = region.ticks_until_hot
        if ticks_until_hot:
            region.ticks_until_hot = max(0, ticks_until_hot - (port.clock - clock))
            if ticks_until_hot <= port.clock - clock:
                _ask_for_code(hart, region)
        if may_end_turn and port.clock >= port.limit:
            _end_turn(hart)


@routine
def trap(hart: HartState, cause: int) -> None:
    end_hart(hart.port, cause, 0)
