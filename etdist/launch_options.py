"""A launch's own stacks and tracing, and the other memory that is only that launch's."""

from dataclasses import dataclass, replace

import numpy as np

from configs import Config
from etdist import layout, trace
from etdist.errors import InputError
from etdist.memory import Span
from etdist.values import whole_number
from memsys.addresses import DRAM_BASE, LINE, place_of
from memsys.state import HARTS
from memsys.store import Store
from noc.messages import MAX_SHIRES
from shires.shire import Entry

LEAST_STACK_BYTES = 256
CONTROL_BYTES = MAX_SHIRES * HARTS * LINE


@dataclass(frozen=True)
class Tracing:
    """Which prints and trace events a launch keeps. Each is a mask."""

    shires: int = 0xFFFF_FFFF
    harts: int = 0xFFFF_FFFF_FFFF_FFFF  # within each shire
    events: int = 0xFFFF_FFFF
    filters: int = 0xFFFF_FFFF

    def __post_init__(self) -> None:
        for name, value in vars(self).items():
            vars(self)[name] = whole_number(name, value, 0, getattr(Tracing, name))


def set_tracing(store: Store, tracing: Tracing) -> None:
    if not isinstance(tracing, Tracing):
        raise InputError(f"tracing must be an etdist.Tracing, not {type(tracing).__name__}")
    raw = store.read(place_of(trace.CONTROL_BLOCKS), CONTROL_BYTES)
    blocks = raw.view(trace.CONTROL_BLOCK).reshape(MAX_SHIRES, HARTS)
    is_traced = np.outer(_bits(tracing.shires, MAX_SHIRES), _bits(tracing.harts, HARTS))
    blocks["disabled"][~is_traced] = 1
    blocks["event_mask"], blocks["filter_mask"] = tracing.events, tracing.filters
    store.write(place_of(trace.CONTROL_BLOCKS), raw)


def with_stack(entry: Entry, address: int, nbytes: int) -> Entry:
    """Share a block among the harts, from the mask's lowest shire to its highest."""
    harts = spanned_harts(entry.shire_mask)
    each = nbytes // len(harts) & -LINE
    if each < LEAST_STACK_BYTES:
        raise InputError(
            f"the stack has {nbytes:,} bytes; "
            f"{len(harts)} harts need at least {len(harts) * LEAST_STACK_BYTES:,}"
        )
    return replace(entry, stack_top=address + each * harts.stop, stack_bytes=each)


def spanned_harts(shire_mask: int) -> range:
    lowest = (shire_mask & -shire_mask).bit_length() - 1
    return range(lowest * HARTS, shire_mask.bit_length() * HARTS)


def private_memory(config: Config) -> list[Span]:
    """Every launch has its own copy of these, at the same addresses."""
    arguments = layout.Layout(config).arguments
    return [
        (layout.STACK_TOP - layout.ALL_STACKS, layout.ALL_STACKS),
        (trace.CONTROL_BLOCKS, CONTROL_BYTES),
        (layout.ENVIRONMENT, LINE),
        (arguments, DRAM_BASE + config.dram_bytes - arguments),  # and the trace buffers
    ]


def _bits(mask: int, count: int) -> list[bool]:
    return [bool(mask >> n & 1) for n in range(count)]
