"""The lines that a timed job finds in the L3, and their form in a record."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
import zstandard
from numpy.typing import ArrayLike

from etdist.errors import InputError
from memsys.addresses import DRAM_PLACE, DRAM_SHIFT, LINE
from memsys.timing.l3 import Change, LineRuns, bytes_of_tags, lines_in_l3
from noc.config import Config

WORD = np.dtype("<i4")
# Changes that have yet to be made to the L3's tags. There are no more than this.
MOST_WRITES = 1 << 14


class FoundL3(NamedTuple):
    tags: bytes  # packed, as the last timed launch left them
    changes: LineRuns  # since then


def runs_of(spans: Iterable[tuple[int, int]], change: Change = Change.ENTER) -> LineRuns:
    """The lines of these addresses and sizes in DRAM."""
    addresses, sizes = np.array(list(spans), np.int64).reshape(-1, 2).T
    return runs_at(addresses, sizes, change)


def runs_at(addresses: ArrayLike, sizes: ArrayLike, change: ArrayLike = Change.ENTER) -> LineRuns:
    places, sizes = np.broadcast_arrays(np.add(addresses, DRAM_SHIFT), sizes)
    ends = -(-(places + sizes) // LINE)
    return np.column_stack([places // LINE, ends, np.full_like(ends, change)])[sizes > 0]


def pack_l3(found: FoundL3) -> bytes:
    """One zstd frame for the changes, whose steps and lengths repeat, and then one for any tags."""
    firsts, ends, changes = found.changes.T
    columns = np.array([np.diff(firsts, prepend=0), ends - firsts, changes], WORD)
    return zstandard.compress(columns.tobytes(), 1) + found.tags


def unpack_l3(packed: bytes, config: Config) -> FoundL3:
    """It may come from a damaged record, and routines trust it."""
    most_bytes = 3 * WORD.itemsize * 2 * (lines_in_l3(config) + MOST_WRITES)
    try:
        if not 0 <= zstandard.frame_content_size(packed) <= most_bytes:
            raise ValueError
        reader = zstandard.ZstdDecompressor().decompressobj()
        data, tags = reader.decompress(packed), reader.unused_data
        steps, lengths, changes = np.frombuffer(data, WORD).reshape(3, -1).astype(np.int64)
        if not reader.eof or (tags and zstandard.frame_content_size(tags) != bytes_of_tags(config)):
            raise ValueError
    except (zstandard.ZstdError, ValueError):
        raise InputError("the launch's list of lines in the L3 is damaged") from None
    firsts, end = steps.cumsum(), (DRAM_PLACE + config.dram_bytes) // LINE
    is_in_dram = (firsts >= DRAM_PLACE // LINE) & (lengths > 0) & (firsts + lengths <= end)
    if not (is_in_dram & (changes >= 0) & (changes <= Change.DROP)).all():
        raise InputError("the launch's list of lines in the L3 is impossible")
    return FoundL3(tags, np.column_stack([firsts, firsts + lengths, changes]))
