"""Says how two contents of a buffer differ, in the buffer's own type."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from etdist.jobs.labels import Label, number_at
from memsys.storage.store import Bytes


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' * (count != 1)}"


def describe_difference(ours: Bytes, usual: Bytes, label: Label) -> str:
    """The words that follow the buffer's name. The contents must differ."""
    differs, dtype = ours != usual, label.dtype
    first = int(differs.argmax())
    whole = ours.size - ours.size % dtype.itemsize if dtype is not None else 0
    if dtype is None or first >= whole or not (number := number_at(dtype, first)):
        values = f"{ours[first]:#04x}, and {usual[first]:#04x} in the usual order"
        return f"differs in {counted(int(differs.sum()), 'byte')}; byte {first:,} is {values}"
    changed = np.flatnonzero(differs[:whole].reshape(-1, dtype.itemsize).any(axis=1))
    pair = [each[:whole].view(dtype)[changed] for each in (ours, usual)]
    field = number.field
    mine, theirs = (each[field] if field else each for each in pair)

    def example(index: int) -> tuple[str, str, str]:
        element = label.element(int(changed[index]) * dtype.itemsize) + f".{field}" * bool(field)
        values = [str(each[index]) for each in (mine, theirs)]
        if values[0] == values[1]:  # two kinds of NaN, or of true
            values = [f"0x{each[index].tobytes()[::-1].hex()}" for each in (mine, theirs)]
        return element, values[0], values[1]

    elements = counted(whole // dtype.itemsize, "struct" if field else f"{dtype.name} element")
    text = f"differs in {changed.size:,} of {elements}; "
    text += "{} is {}, and {} in the usual order".format(*example(0))
    if number.dtype.kind == "f" and (furthest := _furthest(mine, theirs)):
        text += "; the furthest off is {}, with {} for {}".format(*example(furthest))
    return text


def _furthest(ours: NDArray[Any], usual: NDArray[Any]) -> int:
    """This tells rounding from a wrong answer. A NaN counts as furthest."""
    with np.errstate(all="ignore"):
        distances = np.abs(ours.astype(np.float64) - usual)
    is_same = (ours == usual) | np.isnan(ours) & np.isnan(usual)
    return int(np.where(is_same, 0, distances).argmax())
