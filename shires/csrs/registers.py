"""Reading and writing the CSRs that hold a value."""

from memsys.access import Cause
from memsys.ports import end_hart
from noc.native.primitives import bits, signed
from noc.native.routines import routine
from shires.isa.csrs import Csr
from shires.state import HartState

FLAG_BITS = 0x8000001F


@routine
def read_zero(hart: HartState) -> int:
    return 0


@routine
def refuse(hart: HartState, csr: int) -> None:
    end_hart(hart.port, Cause.ILLEGAL, csr)


@routine
def read_hart_id(hart: HartState) -> int:
    return hart.id


@routine
def read_fflags(hart: HartState) -> int:
    return hart.fflags


@routine
def write_fflags(hart: HartState, value: int) -> None:
    hart.fflags = value & FLAG_BITS


@routine
def read_frm(hart: HartState) -> int:
    return hart.frm


@routine
def write_frm(hart: HartState, value: int) -> None:
    hart.frm = value & 7


@routine
def read_fcsr(hart: HartState) -> int:
    return hart.fflags | hart.frm << 5


@routine
def write_fcsr(hart: HartState, value: int) -> None:
    hart.fflags, hart.frm = value & FLAG_BITS, bits(value, 5, 3)


@routine
def read_tensor_mask(hart: HartState) -> int:
    return hart.tensor_mask


@routine
def write_tensor_mask(hart: HartState, value: int) -> None:
    hart.tensor_mask = value & 0xFFFF


@routine
def read_tensor_error(hart: HartState) -> int:
    return hart.tensor_error


@routine
def write_tensor_error(hart: HartState, value: int) -> None:
    hart.tensor_error = value & 0x3FF


@routine
def write_tensor_coop(hart: HartState, value: int) -> None:
    hart.tensor_coop = value & 0xFFF1F


@routine
def _mask_for_convolution(hart: HartState) -> None:
    size, control = hart.conv_size, hart.conv_control
    hart.tensor_mask = 0
    for n in range(16):
        row = signed(control >> 32, 16) + n * signed(size >> 56, 8)
        column = signed(control, 16) + n * signed(size >> 24, 8)
        if 0 <= row < bits(size, 32, 16) and 0 <= column < bits(size, 0, 16):
            hart.tensor_mask |= 1 << n


@routine
def write_conv_size(hart: HartState, value: int) -> None:
    hart.conv_size = value
    _mask_for_convolution(hart)


@routine
def write_conv_control(hart: HartState, value: int) -> None:
    hart.conv_control = value
    _mask_for_convolution(hart)


@routine
def read_cache_control(hart: HartState) -> int:
    return hart.minion.cache_control


@routine
def write_gather_progress(hart: HartState, csr: int, value: int) -> None:
    """Only a trap leaves a gather half done, and a trap ends the hart, so this is always 0."""
    if value & 7:
        end_hart(hart.port, Cause.NOT_MODELLED, csr)


@routine
def read_validation(hart: HartState, csr: int) -> int:
    return hart.validation[csr - Csr.VALIDATION0]


@routine
def write_validation(hart: HartState, csr: int, value: int) -> None:
    hart.validation[csr - Csr.VALIDATION0] = value


@routine
def ignore_write(hart: HartState) -> None:
    pass
