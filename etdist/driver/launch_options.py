"""A launch's own stacks and tracing."""

from dataclasses import dataclass, replace

from etdist.api.loader import Buffer
from etdist.errors import InputError
from etdist.firmware import trace
from etdist.host.values import whole_number
from memsys.addresses import LINE, PAGE
from memsys.state import HARTS_PER_SHIRE
from shires.shire import KernelEntry

LEAST_STACK_BYTES = 4096
LEAST_TRACE_BYTES = 384  # with less, the firmware turns tracing off and says nothing


@dataclass(frozen=True)
class Tracing:
    """Masks of the prints and trace events that a launch keeps, and where it keeps them."""

    shires: int = 0xFFFF_FFFF
    harts: int = 0xFFFF_FFFF_FFFF_FFFF  # within each shire
    events: int = 0xFFFF_FFFF
    filters: int = 0xFFFF_FFFF
    buffer: Buffer | None = None

    def __post_init__(self) -> None:
        for name in "shires", "harts", "events", "filters":
            vars(self)[name] = whole_number(name, getattr(self, name), 0, getattr(Tracing, name))


def share_trace_buffer(harts: trace.Numbers, address: int, nbytes: int) -> trace.Parts:
    _require_room("the trace buffer", nbytes, len(harts), LEAST_TRACE_BYTES)
    if not len(harts):
        raise InputError("tracing has a buffer, but its masks choose no hart of the launch")
    if nbytes % LINE:
        raise InputError(f"the trace buffer has {nbytes:,} bytes; it needs a multiple of {LINE}")
    return trace.Parts.packed(harts, address, nbytes)


def with_stack(entry: KernelEntry, address: int, nbytes: int) -> KernelEntry:
    """Share a block among the harts, as the vendor's runtime and firmware do."""
    mask, shires = entry.shire_mask, entry.shire_mask.bit_count()
    harts = shires * HARTS_PER_SHIRE
    _require_room("the stack", nbytes, harts, LEAST_STACK_BYTES)
    if mask.bit_length() != shires:
        raise InputError(
            f"a launch with a stack needs the shires {(1 << shires) - 1:#x}, not {mask:#x}: the "
            "firmware splits the buffer among the launched harts, but places each part by the "
            "hart's number on the chip, so some stacks would lie below the buffer"
        )
    if address % PAGE or nbytes % (harts * LINE):
        raise InputError(
            f"the stack has {nbytes:,} bytes at {address:#x}; it must start at a multiple of "
            f"{PAGE:,}, and give each of {harts} harts a multiple of {LINE} bytes"
        )
    return replace(entry, stack_top=address + nbytes, stack_bytes=nbytes // harts)


def spanned_harts(shire_mask: int) -> range:
    lowest = (shire_mask & -shire_mask).bit_length() - 1
    return range(lowest * HARTS_PER_SHIRE, shire_mask.bit_length() * HARTS_PER_SHIRE)


def _require_room(what: str, nbytes: int, harts: int, each: int) -> None:
    if nbytes < harts * each:
        raise InputError(
            f"{what} has {nbytes:,} bytes; {harts} harts need {harts * each:,} or more"
        )
