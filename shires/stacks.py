"""Follows how each hart uses its stack, so that the host can tell whether one ran into another."""

from memsys.addresses import LINE
from memsys.state import HARTS_PER_SHIRE, TICKS
from noc.native.primitives import is_below
from noc.native.routines import inlined, routine, separate
from shires.calls import find_site, remember_return
from shires.state import FOLLOWED_STACK_LINES, SP, HartState, ShireState

# A stack pointer that is farther than this from its top points into another stack.
DEEPEST = 1 << 26
# With this as `has_moved`, sp has not moved, but translated code still reports its next call.
REPORT_CALLS = 2


@inlined
def _next_moment(shire: ShireState) -> int:
    shire.moments += 1
    return shire.moments


@inlined
def note_busy(hart: HartState) -> None:
    """Note that the hart still needs its stack."""
    hart.stack.busy_at = _next_moment(hart.shire)


@inlined
def note_store(hart: HartState, address: int) -> None:
    stack = hart.stack
    depth = stack.top - address
    if address >= hart.x[SP] and depth > 0 and stack.top - hart.x[SP] < DEEPEST:
        line = (stack.top - 1 >> 6) - (address >> 6)
        if line < FOLLOWED_STACK_LINES:
            stack.lines[line >> 6] |= 1 << (line & 63)
        # Optimised code reports only the first store to a line, so no other may count.
        if line >= stack.line_count:
            may_overflow = (line + 1) * LINE >= hart.shire.launch.stack_bytes
            stack.line_count = line + 1
            stack.pc = find_site(hart) if may_overflow else hart.port.pc
            stack.deepened_at = _next_moment(hart.shire)
            stack.retired = hart.port.clock // TICKS


@inlined
def _adopt_moved_stack(hart: HartState) -> None:
    """Decide, at the first call after sp was set, whether that made a new stack.

    Start-up code sets sp to make a stack, and alloca sets it to grow a frame.
    """
    stack = hart.stack
    if not stack.line_count or not is_below(stack.top - hart.x[SP], DEEPEST):
        stack.top, stack.line_count = hart.x[SP], 0
        hart.shire.has_own_stacks = True
        for word in range(FOLLOWED_STACK_LINES // 64):
            stack.lines[word] = 0


@inlined
def follow_calls_if_observed(hart: HartState) -> None:
    hart.stack.has_moved = REPORT_CALLS if hart.port.memory.is_observed else False


@separate
def note_call(hart: HartState, return_address: int) -> None:
    if hart.stack.has_moved != REPORT_CALLS:
        _adopt_moved_stack(hart)
    if hart.port.memory.is_observed:
        remember_return(hart, return_address)
    follow_calls_if_observed(hart)


@routine
def may_have_overflowed(shire: ShireState) -> bool:
    """Test quickly, erring toward yes, whether a stack is deeper than the gap between stacks."""
    deepest = spacing = last_top = 0
    for index in range(HARTS_PER_SHIRE):
        stack = shire.harts[index].stack
        if stack.line_count:
            deepest = max(deepest, stack.line_count * LINE - (-stack.top & LINE - 1))
            if last_top:
                distance = max(max(last_top - stack.top, stack.top - last_top), 1)
                spacing = min(spacing, distance) if spacing else distance
            last_top = stack.top
    return deepest > (spacing if shire.has_own_stacks else shire.launch.stack_bytes)
