"""Which costly features a kernel's code may use. A false yes, as from data, only costs speed."""

from collections.abc import Sequence

import numpy as np

from shires.isa import decode
from shires.isa.csrs import Csr
from shires.translate.effects import is_dead
from shires.translate.regions import Text


def _uses(text: Text, csrs: Sequence[int]) -> list[tuple[int, int]]:
    """List the pc and the rd of all that looks like an access to these CSRs."""
    uses = []
    for start, data in text.sections:
        halves = np.frombuffer(data, "<u2", len(data) // 2)
        low, high = halves[:-1], halves[1:]
        found = (low & 0x7F == 0x73) & (low & 0x3000 != 0) & np.isin(high >> 4, csrs)
        uses += [(start + 2 * n, int(low[n]) >> 7 & 31) for n in np.flatnonzero(found).tolist()]
    return uses


def _restores_flags(bits: int) -> bool:
    decoded = decode(bits)
    if not decoded or decoded.instruction.mnemonic != "csrrw":
        return False
    return decoded.operands["csr"] in (Csr.FFLAGS, Csr.FCSR)


def has_transfers(text: Text) -> bool:
    return bool(_uses(text, [Csr.TENSOR_REDUCE]))


def has_tensor_work(text: Text) -> bool:
    """Tell whether the tensor unit may use the float registers."""
    return bool(_uses(text, [Csr.TENSOR_FMA, Csr.TENSOR_QUANT, Csr.TENSOR_STORE]))


def reads_flags(text: Text) -> bool:
    """Compilers save and restore the flags round a quiet comparison, which does not count."""
    reads = [(pc + 4, rd) for pc, rd in _uses(text, [Csr.FFLAGS, Csr.FCSR]) if rd]
    return not all(is_dead(text, after, rd, _restores_flags) for after, rd in reads)
