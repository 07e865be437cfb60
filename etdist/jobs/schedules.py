"""Checks a schedule before compiled code follows it, and says where a replay left it."""

import numpy as np
from numpy.typing import NDArray

from etdist.errors import Divergence, InputError
from etdist.host.values import MOST_WORD, whole_number
from noc.messages import SERVICE
from noc.noc import Schedule
from noc.router import BUDGET_BITS, NODE_BITS, LogEvent, Stop
from noc.stragglers import GROUPS, ONE_TURN

ENTRY_BYTES = 16
# No engine takes longer steps, and a step cannot be interrupted.
MOST_BUDGET = 1 << 30

Column = NDArray[np.int64]


def check(schedule: object, shire_mask: int) -> None:
    if not isinstance(schedule, Schedule):
        raise InputError(f"replay takes a run's `schedule`, not {type(schedule).__name__}")
    if schedule.is_shared:
        raise InputError(
            "that run shared the chip with other launches or copies; repeat it with etdist.replay"
        )
    if schedule.seed is not None:
        whole_number("the seed", schedule.seed, 0, MOST_WORD)
    whole_number("the first cycle", schedule.first_cycle, 0, MOST_WORD)
    for node, window in schedule.windows.items():
        whole_number("a window's node", node, 0, SERVICE)
        for edge in window:
            whole_number("a window's edge", edge, 0, MOST_WORD)
    if schedule.log is not None:
        check_log(schedule.log, shire_mask)


def divergence(log: bytes, followed: bytes) -> Divergence:
    """`followed` is the log of the replay, which repeats `log` as far as it goes."""
    events, nodes, _ = columns(log)
    position = len(followed) // ENTRY_BYTES
    starts = nodes[:position][events[:position] == LogEvent.START]
    total = np.count_nonzero(events == LogEvent.START)
    if position == len(events):
        return Divergence(
            f"the replay diverges after step {total:,}: the schedule ends, but the kernel has not"
        )
    node = int(nodes[position])
    step = int(np.flatnonzero(starts == node).max(initial=0)) + 1
    who = "the memory service" if node == SERVICE else f"shire {node}"
    return Divergence(
        f"the replay diverges at step {step:,} of {total:,}: "
        f"{who} does not do what it did in the recorded run"
    )


def columns(log: bytes) -> tuple[Column, Column, Column]:
    """Each entry's event, node and value."""
    heads, values = np.frombuffer(log, "<i8").reshape(-1, 2).T
    return heads & 255, (heads >> 8) % (1 << NODE_BITS), values


def shires_in(log: bytes) -> int:
    """The mask of those that take steps."""
    events, nodes, _ = columns(log)
    stepped = np.unique(nodes[events != LogEvent.ABORT]).tolist()
    return sum(1 << node for node in stepped if 0 <= node < SERVICE)


def most_instructions(log: bytes, shire_mask: int) -> int:
    """What the steps of these shires were allowed to run, which is more than they did."""
    events, nodes, values = columns(log)
    is_theirs = (events == LogEvent.START) & (shire_mask >> nodes & 1 == 1)
    return min(int((values[is_theirs] % (1 << BUDGET_BITS)).sum()), MOST_BUDGET)


def stop_in(log: bytes) -> tuple[Stop, int]:
    """Why a leg was cut short, if it was, and for which of its launches."""
    events, nodes, values = columns(log)
    for index in np.flatnonzero(events == LogEvent.ABORT):
        return Stop(values[index]), int(nodes[index])
    return Stop.NONE, 0


def check_entries(log: object) -> None:
    if not isinstance(log, bytes) or len(log) % ENTRY_BYTES:
        raise InputError("the schedule's log is not a list of entries")
    events, nodes, values = columns(log)
    is_abort = events == LogEvent.ABORT
    aborts = is_abort.cumsum()
    budgets = values % (1 << BUDGET_BITS)
    is_reason = (values >= Stop.HUNG) & (values <= Stop.FUTILE) & (values != Stop.DIVERGED)
    holds = np.frombuffer(log, "<u8")[::2] >> 8 + NODE_BITS
    is_valid = (
        (holds < 2 * ONE_TURN)
        & (holds % ONE_TURN <= GROUPS)
        & (nodes <= SERVICE)
        & (
            (events == LogEvent.POST)
            | (events == LogEvent.START)
            & (values >= 0)
            & (budgets >= 1 - aborts)
            & (budgets <= MOST_BUDGET)
            | is_abort & is_reason & (aborts == 1)
        )
    )
    if not is_valid.all():
        raise InputError(f"entry {is_valid.argmin():,} of the schedule's log is impossible")


def check_log(log: bytes, shire_mask: int) -> None:
    check_entries(log)
    events, nodes, _ = columns(log)
    is_abort = events == LogEvent.ABORT
    if (recorded_mask := shires_in(log)) != shire_mask:
        raise InputError(f"the schedule is for the shires {recorded_mask:#x}, not {shire_mask:#x}")
    for node in np.unique(nodes[~is_abort]).tolist():
        own = events[(nodes == node) & ~is_abort]
        if (own[::2] != LogEvent.START).any() or (own[1::2] != LogEvent.POST).any():
            raise InputError(f"in the schedule's log, the steps of node {node} overlap")
