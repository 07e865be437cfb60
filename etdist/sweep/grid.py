"""The masks and parameter values that a sweep visits."""

import itertools
import math
import reprlib
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

from etdist.errors import InputError
from etdist.host.values import whole_number
from etdist.sweep.points import COLUMNS, Parameters, Value
from noc.config import Config

MOST_POINTS = 100_000

Grid = Mapping[str, Iterable[Value] | Value]


def list_masks(
    config: Config, counts: Iterable[int] | None, masks: Iterable[int] | None
) -> list[int]:
    """List the masks to visit, fewest shires first. A count stands for the lowest shires."""
    if counts is None and masks is None:
        counts = [*(1 << bits for bits in range(config.shires.bit_length())), config.shires]
    every = (1 << config.shires) - 1
    where = f"on {config.name}"
    listed = [
        (1 << whole_number(f"a count of shires {where}", count, 1, config.shires)) - 1
        for count in _listed(counts)
    ]
    listed += [whole_number(f"a mask {where}", mask, 1, every) for mask in _listed(masks)]
    if not listed:
        raise InputError("give at least one count of shires, or one mask")
    return sorted(dict.fromkeys(listed), key=int.bit_count)


def list_parameters(grids: Grid | Iterable[Grid]) -> list[Parameters]:
    """List every combination of each grid's values."""
    rows: dict[frozenset[tuple[str, Value]], Parameters] = {}
    for grid in [grids] if isinstance(grids, Mapping) else grids:
        if not isinstance(grid, Mapping):
            raise InputError(f"parameters map names to values, unlike {reprlib.repr(grid)}")
        axes = [_axis(name, values) for name, values in grid.items()]
        if len(rows) + math.prod(map(len, axes)) > MOST_POINTS:
            raise InputError(f"a sweep takes at most {MOST_POINTS:,} combinations of values")
        for values in itertools.product(*axes):
            row = dict(zip(grid, values, strict=True))
            rows.setdefault(frozenset(row.items()), row)
    if len({frozenset(row) for row in rows.values()}) != 1:
        raise InputError("give one or more grids of parameters, all with the same names")
    return list(rows.values())


def _axis(name: str, values: Iterable[Value] | Value) -> list[Value]:
    if not (isinstance(name, str) and name.isidentifier()):
        raise InputError(f"a parameter's name is a word, such as n or TILE, not {name!r}")
    if name in COLUMNS:
        raise InputError(f"{name} is a column of the results; give the parameter another name")
    axis = [value.item() if isinstance(value, np.generic) else value for value in _listed(values)]
    if not axis or not all(isinstance(value, Value) for value in axis):
        raise InputError(f"{name} needs one or more values, each a number or text")
    return axis


def _listed(values: object) -> list[Any]:
    if isinstance(values, Iterable) and not isinstance(values, str):
        return list(itertools.islice(values, MOST_POINTS + 1))
    return [] if values is None else [values]
