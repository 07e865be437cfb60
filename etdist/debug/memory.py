"""Memory in a paused run: as one hart sees it, and every copy of a line."""

from collections.abc import Iterator

from etdist.debug import in_flight
from etdist.debug.probed import ProbedEngine
from etdist.report.stopped import copies_of
from memsys.addresses import DRAM_PLACE, LINE
from memsys.cache.l1 import MISSING, data_of, find_slot
from memsys.cache.l2 import PIECE
from memsys.state import HARTS_PER_SHIRE
from memsys.transport.view import peek
from noc.native.structs import borrow
from shires.inspection import LineCopy, copies_below_l1s


def read(engine: ProbedEngine, hart: int, address: int, nbytes: int) -> bytes:
    """Return what plain loads would get, as far as there is memory. No cache is disturbed."""
    regions, data = engine.regions, b""
    for line in range(address & -LINE, min(address + nbytes, 1 << 63), LINE):
        if (place := regions.place_for(hart, line)) < 0:
            break
        data += _line(engine, hart, line, place)
    return data[address % LINE :][:nbytes]


def _line(engine: ProbedEngine, hart: int, address: int, place: int) -> bytes:
    l1, shire = engine.hart(hart).port.l1, engine.shire(hart // HARTS_PER_SHIRE)
    if (slot := find_slot(l1, address)) != MISSING:
        return borrow(data_of(l1, slot), LINE).tobytes()
    below = peek(shire.memory, place)
    data = bytearray(borrow(below, LINE) if below else copies_of(engine, place)[-1].data)
    if not below:
        in_flight.land_on(data, engine, hart // HARTS_PER_SHIRE, place)
    for copy in copies_below_l1s(shire, place):
        for start in _starts(copy) if copy.level == "L2" else []:
            data[start : start + PIECE] = copy.data[start : start + PIECE]
    return bytes(data)


def _starts(copy: LineCopy) -> list[int]:
    return [start for start in range(0, LINE, PIECE) if copy.pieces >> start // PIECE & 1]


def show_line(engine: ProbedEngine, hart: int, address: int) -> Iterator[str]:
    regions, line = engine.regions, address & -LINE
    if not 0 <= line < 1 << 63 or (place := regions.place_for(hart, line)) < 0:
        yield f"{address:#x} is not memory"
        return
    yield f"line {line:#x}: {regions.describe(place)}"
    home = "L3" if place >= DRAM_PLACE else "L2SCP"
    for copy in sorted(copies_of(engine, place), key=lambda copy: copy.level):
        names = {"L1": f"L1 of hart {copy.owner}", "L2": f"L2 of shire {copy.owner}"}
        state = "" if copy.level == "home" else "dirty" if copy.is_dirty else "clean"
        words = (
            copy.data[start : start + 4][::-1].hex() if start & -PIECE in _starts(copy) else "-" * 8
            for start in range(0, LINE, 4)
        )
        yield f"  {names.get(copy.level, home):<16}{state:<6}{' '.join(words)}"
