"""How a tensor or cache operation fails: it sets a bit of tensor_error, and does not trap."""

from memsys.lapses import note_lapse
from memsys.state import Lapse
from noc.native.routines import inlined
from shires.state import HartState


@inlined
def set_tensor_error(hart: HartState, bit: int, address: int) -> None:
    hart.tensor_error |= bit
    note_lapse(hart.port, Lapse.TENSOR_ERROR, address, bit)
