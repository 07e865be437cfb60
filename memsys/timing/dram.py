"""DRAM: controllers with queues, open rows and refresh. Times are true ones."""

from typing import Annotated

from memsys.timing.costs import CONTROLLERS, Costs, over_mesh
from memsys.timing.queues import FIRST_CONTROLLER, Queues, join
from memsys.timing.records import HOMES
from noc.mesh import FIRST_MEMORY_SHIRE
from noc.native.primitives import is_below
from noc.native.routines import inlined
from noc.native.structs import Struct, Words

DRAM_BANKS = 8 * CONTROLLERS


class Dram(Struct):
    refresh: int  # the start of the last one before the last read
    writing: int  # a mask of the controllers whose last line was a write
    rows: Annotated[Words, DRAM_BANKS]  # the one that is open, until the refresh after `row_times`
    row_times: Annotated[Words, DRAM_BANKS]


@inlined
def memory_shire(line: int) -> int:
    return FIRST_MEMORY_SHIRE + (line & 7)


@inlined
def join_controller(
    dram: Dram, queues: Queues, costs: Costs, line: int, is_write: int, lines: int
) -> int:
    """Returns the work ahead of it."""
    controller = line & CONTROLLERS - 1
    turns = dram.writing >> controller & 1 ^ is_write
    dram.writing ^= turns << controller
    cost = costs.dram_line + turns * costs.dram_turn
    return join(queues, FIRST_CONTROLLER + controller, lines * cost)


@inlined
def read_row(dram: Dram, costs: Costs, line: int, time: int) -> int:
    """From when the controller takes the line, until its home has it."""
    bank, row = line & DRAM_BANKS - 1, line >> 12
    if not is_below(time - dram.refresh, costs.dram_refresh_period):
        dram.refresh = time - time % max(1, costs.dram_refresh_period)
    time = max(time, dram.refresh + costs.dram_refresh)
    saving = min(costs.dram, costs.dram_open_row_saves)
    extra = -saving if dram.rows[bank] == row else costs.dram_row_conflict
    latency = costs.dram + extra * (dram.row_times[bank] > dram.refresh)
    dram.rows[bank], dram.row_times[bank] = row, time
    return time + latency + over_mesh(costs, line & HOMES - 1, memory_shire(line))
