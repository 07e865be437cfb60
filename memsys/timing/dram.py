"""DRAM: controllers and banks with queues, open rows and refresh. Times are true ones."""

from typing import Annotated

from memsys.timing.costs import CONTROLLERS, DRAM_BANKS, Costs, over_mesh
from memsys.timing.queues import FIRST_CONTROLLER, FIRST_DRAM_BANK, Queues, join
from memsys.timing.records import HOMES
from noc.mesh import FIRST_MEMORY_SHIRE
from noc.native.primitives import is_below
from noc.native.routines import inlined
from noc.native.structs import Struct, Words

ROW_SHIFT = 12  # of a line's number
# A write comes among reads if one of the controller's last few lines was a read.
RECENT = 0xFFFF


class Dram(Struct):
    refresh: int  # the start of the last one before the last read
    reads: Annotated[Words, CONTROLLERS]  # a mask of which of its last lines were reads
    rows: Annotated[Words, DRAM_BANKS]  # the one that is open, until the refresh after `row_times`
    row_times: Annotated[Words, DRAM_BANKS]


@inlined
def memory_shire(line: int) -> int:
    return FIRST_MEMORY_SHIRE + (line & 7)


@inlined
def is_row_open(dram: Dram, line: int) -> bool:
    return dram.rows[line & DRAM_BANKS - 1] == line >> ROW_SHIFT


@inlined
def join_dram(
    dram: Dram, queues: Queues, costs: Costs, line: int, is_write: int, lines: int
) -> int:
    """Return the work ahead of it, at its controller or its bank. This opens its row."""
    controller, bank = line & CONTROLLERS - 1, line & DRAM_BANKS - 1
    cost = costs.dram_line + costs.dram_turn * is_write * (dram.reads[controller] & RECENT != 0)
    dram.reads[controller] = (dram.reads[controller] & RECENT) << 1 | is_write ^ 1
    at_bank = costs.dram_line if is_row_open(dram, line) else costs.dram_row_cycle
    dram.rows[bank] = line >> ROW_SHIFT
    ahead = join(queues, FIRST_CONTROLLER + controller, lines * cost)
    return max(ahead, join(queues, FIRST_DRAM_BANK + bank, lines * at_bank))


@inlined
def read_row(dram: Dram, costs: Costs, line: int, time: int, was_open: bool) -> int:
    """From when the controller takes the line, until its home has it."""
    bank = line & DRAM_BANKS - 1
    if not is_below(time - dram.refresh, costs.dram_refresh_period):
        dram.refresh = time - time % max(1, costs.dram_refresh_period)
    time = max(time, dram.refresh + costs.dram_refresh)
    extra = -min(costs.dram, costs.dram_open_row_saves) if was_open else costs.dram_row_conflict
    latency = costs.dram + extra * (dram.row_times[bank] > dram.refresh)
    dram.row_times[bank] = time
    return time + latency + over_mesh(costs, line & HOMES - 1, memory_shire(line))
