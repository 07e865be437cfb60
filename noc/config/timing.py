"""The `[timing]` table of a chip. The real chip's file lists the keys, and a suffix is a unit."""

import reprlib
from collections.abc import Iterator, Mapping
from typing import Any

MESH_NODES = [*map(str, range(33)), *(f"m{n}" for n in range(8))]
MESH_SIDE = 8  # at most

# By the end of a key: whether it is whole, and its range.
_RANGES = {
    "_in_flight": (True, 1, 8),
    "_slots": (True, 1, 1000),
    "_lines": (True, 0, 1024),
    "_percent": (True, 0, 100),
    "_bytes": (True, 256, 1 << 24),
    "_gbps": (False, 1, 100_000),
    "_period_ns": (False, 100, 1_000_000),
    "_ns": (False, 0, 1_000_000),
    "_cycles": (False, 0, 10_000),
}


class TimingTable(Mapping[str, Any]):
    def __init__(self, values: Mapping[str, Any]) -> None:
        """Raises ValueError."""
        self._values = {
            key: _mesh(value) if key == "mesh" else _number(key, value)
            for key, value in values.items()
        }

    def __getitem__(self, key: str) -> Any:
        return self._values[key]

    def __iter__(self) -> Iterator[str]:
        return iter(self._values)

    def __len__(self) -> int:
        return len(self._values)

    def __hash__(self) -> int:
        return hash(tuple(self._values.values()))

    def __repr__(self) -> str:
        return repr(self._values)


def _number(key: str, value: Any) -> Any:
    is_whole, least, most = next(_RANGES[unit] for unit in _RANGES if key.endswith(unit))
    if type(value) not in (int, int if is_whole else float) or not least <= value <= most:
        kind = "a whole number" if is_whole else "a number"
        raise ValueError(f"{key} must be {kind} from {least} to {most}, not {reprlib.repr(value)}")
    if key.endswith("_bytes") and value.bit_count() != 1:
        raise ValueError(f"{key} must be a power of two, not {value}")
    return value


def _mesh(rows: object) -> tuple[str, ...]:
    if not isinstance(rows, list | tuple) or not all(isinstance(row, str) for row in rows):
        raise ValueError("mesh must be a list of texts, one for each row")
    stops = " ".join(rows).split()
    if sorted(stop for stop in stops if stop != ".") != sorted(MESH_NODES):
        raise ValueError("mesh must name each of 0 to 32 and m0 to m7 once, with dots for the rest")
    widths = {len(row.split()) for row in rows}
    if len(widths) != 1 or max(len(rows), *widths) > MESH_SIDE:
        raise ValueError(f"mesh must be a rectangle of at most {MESH_SIDE} by {MESH_SIDE} stops")
    return tuple(rows)
