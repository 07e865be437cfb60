"""The lines that a timed job finds in the L3, and their form in a record."""

from collections.abc import Iterable

import numpy as np
import zstandard

from etdist.errors import InputError
from memsys.addresses import DRAM_PLACE, DRAM_SHIFT, LINE
from memsys.timing.l3 import LineRuns, lines_in_l3
from noc.config import Config

WORD = np.dtype("<i4")
# Host writes that have yet to be merged with the L3's own runs. There are no more than this.
MOST_WRITES = 1 << 14


def runs_of(spans: Iterable[tuple[int, int]]) -> LineRuns:
    """The lines of these addresses and sizes in DRAM, all clean."""
    addresses, sizes = np.array(list(spans), np.int64).reshape(-1, 2).T
    places = addresses + DRAM_SHIFT
    runs = np.column_stack([places // LINE, -(-(places + sizes) // LINE), np.zeros_like(sizes)])
    return runs[sizes > 0]


def pack_runs(runs: LineRuns) -> bytes:
    """Steps between runs and their lengths repeat, so they compress well."""
    firsts, ends, dirty = runs.T
    columns = np.array([np.diff(firsts, prepend=0), ends - firsts, dirty], WORD)
    return zstandard.compress(columns.tobytes(), 1)


def unpack_runs(packed: bytes, config: Config) -> LineRuns:
    """They may come from a damaged record, and routines trust them."""
    most_bytes = 3 * WORD.itemsize * 2 * (lines_in_l3(config) + MOST_WRITES)
    try:
        data = zstandard.ZstdDecompressor().stream_reader(packed).read(most_bytes)
        steps, lengths, dirty = np.frombuffer(data, WORD).reshape(3, -1).astype(np.int64)
    except (zstandard.ZstdError, ValueError):
        raise InputError("the launch's list of lines in the L3 is damaged") from None
    firsts, end = steps.cumsum(), (DRAM_PLACE + config.dram_bytes) // LINE
    is_in_dram = (firsts >= DRAM_PLACE // LINE) & (lengths > 0) & (firsts + lengths <= end)
    if not (is_in_dram & (dirty >> 1 == 0)).all():
        raise InputError("the launch's list of lines in the L3 is impossible")
    return np.column_stack([firsts, firsts + lengths, dirty])
