"""A launch's own stacks and tracing."""

from dataclasses import dataclass, replace

from etdist import trace
from etdist.errors import InputError
from etdist.loader import Buffer
from etdist.values import whole_number
from memsys.addresses import LINE
from memsys.state import HARTS
from shires.shire import Entry

LEAST_STACK_BYTES = 256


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
    _require_room("the trace buffer", nbytes, len(harts), trace.LEAST_PART_BYTES)
    return trace.Parts.packed(harts, address, nbytes)


def with_stack(entry: Entry, address: int, nbytes: int) -> Entry:
    """Share a block among the harts, from the mask's lowest shire to its highest."""
    harts = spanned_harts(entry.shire_mask)
    _require_room("the stack", nbytes, len(harts), LEAST_STACK_BYTES)
    each = nbytes // len(harts) & -LINE
    return replace(entry, stack_top=address + each * harts.stop, stack_bytes=each)


def spanned_harts(shire_mask: int) -> range:
    lowest = (shire_mask & -shire_mask).bit_length() - 1
    return range(lowest * HARTS, shire_mask.bit_length() * HARTS)


def _require_room(what: str, nbytes: int, harts: int, each: int) -> None:
    if nbytes < harts * each:
        raise InputError(
            f"{what} has {nbytes:,} bytes; {harts} harts need {harts * each:,} or more"
        )
