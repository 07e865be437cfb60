"""The performance counters, with the events that the firmware points them at.

The 16 harts of a neighbourhood share them. The firmware zeroes all but the first at each launch.
"""

from memsys.lapses import note_lapse
from memsys.state import TICKS, Lapse
from noc.native.routines import inlined, routine
from shires.isa.csrs import Csr
from shires.state import HartState
from shires.timing.state import NEIGHBOURHOOD

NEIGHBOURS = 2 * NEIGHBOURHOOD  # harts
# For events that are not modelled. A 0 would pass for a count, and a -1 for the firmware's error.
NOT_COUNTED = (1 << 63) - 1


@routine
def read_uncounted(hart: HartState) -> int:
    """Profilers read every counter, so this warns and does not stop the run."""
    note_lapse(hart.port, Lapse.NOT_COUNTED, 0, 0)
    return NOT_COUNTED


@inlined
def _note_read(hart: HartState) -> None:
    """A loop that reads a counter may be about to time out, so it must not be parked as a spin."""
    hart.port.memory.changes += 1


@routine
def read_cycles(hart: HartState) -> int:
    _note_read(hart)
    return hart.shire.launch.first_cycle + hart.port.clock // TICKS


@routine
def read_retired(hart: HartState, csr: int) -> int:
    """hpmcounter4 counts the instructions of each minion's first hart, and 5 of its second."""
    _note_read(hart)
    first, total = hart.port.index & -NEIGHBOURS, 0
    for index in range(first + csr - Csr.HPMCOUNTER4, first + NEIGHBOURS, 2):
        total += hart.shire.harts[index].port.clock // TICKS
    return total


@routine
def read_l1_misses(hart: HartState) -> int:
    _note_read(hart)
    first, total = hart.port.index & -NEIGHBOURS, 0
    for index in range(first, first + NEIGHBOURS):
        total += hart.shire.harts[index].port.l1_misses
    return total
