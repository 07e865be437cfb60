"""Collectives across the cards of a Machine. They take and give lists, with an array for each."""

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from etdist.api.device import Device
from etdist.errors import InputError
from etdist.host.values import whole_number
from etdist.ops import reductions, transfers
from etdist.ops.array import Array
from etdist.ops.creation import asarray, empty, host_values
from etdist.ops.dtypes import BLOCK, as_dtype, q8_0, result_type
from etdist.ops.layout import as_axis, divide_up
from etdist.ops.manipulation import expand_dims, room_to_join, split
from etdist.ops.strided import require_arrays

LARGE_BYTES = 1 << 20  # from here on, the bytes of a copy take longer than its start


def shard(
    x: Any, machine: Iterable[Device], /, axis: int = 0, *, unit: int = 1, **options: Any
) -> list[Array]:
    """Cut an array into a part for each card, as `np.array_split` does, at multiples of `unit`.

    It may be on the host or on a card. The options are those of `asarray`.
    """
    devices, dtype = _devices(machine), options.get("dtype")
    dtype = None if dtype is None else as_dtype(dtype)
    whole = x if isinstance(x, Array) else host_values(x, dtype)
    axis, unit = as_axis(axis, whole.shape), whole_number("unit", unit, 1, 2**31)
    is_blocks = whole.dtype == q8_0
    if axis == whole.ndim - 1 and (is_blocks or dtype is q8_0):
        unit = int(np.lcm(unit, BLOCK))
        unit //= BLOCK if is_blocks and not isinstance(whole, Array) else 1
    sizes = _shares(whole.shape[axis], len(devices), unit)
    if isinstance(whole, Array):
        parts: Sequence[Any] = _copies(split(whole, sizes, axis), devices)
    else:
        parts = np.split(whole, np.cumsum(sizes[:-1], dtype=int), axis)
    return [asarray(part, device, **options) for part, device in zip(parts, devices, strict=True)]


def broadcast(x: Any, machine: Iterable[Device], /, **options: Any) -> list[Array]:
    """A copy on each card, of an array on the host or on a card. The options are `asarray`'s."""
    devices = _devices(machine)
    parts = [x] * len(devices)
    if isinstance(x, Array):
        parts = _copies(parts, devices)
    return [asarray(part, device, **options) for part, device in zip(parts, devices, strict=True)]


def all_gather(parts: Sequence[Array], /, axis: int = 0) -> list[Array]:
    """Give each card all the parts, joined along an axis."""
    _check("all_gather", parts)
    rooms = [room_to_join("all_gather", parts, axis, beside=part) for part in parts]
    if len(parts) == 1:
        return list(parts)
    _exchange([places for _, places in rooms], [parts] * len(parts))
    return [whole for whole, _ in rooms]


def reduce_scatter(parts: Sequence[Array], /, axis: int = 0) -> list[Array]:
    """Give each card its shard of the sum of the parts."""
    _check_addends("reduce_scatter", parts)
    axis = as_axis(axis, parts[0].shape)
    sizes = _shares(parts[0].shape[axis], len(parts))
    return _sums(parts, list(zip(*(split(part, sizes, axis) for part in parts), strict=True)))


def all_reduce(parts: Sequence[Array], /) -> list[Array]:
    """Give each card the sum of the parts. They add in order, so all cards get the same bits."""
    _check_addends("all_reduce", parts)
    if len(parts) <= 2 or parts[0].size * parts[0].dtype.itemsize < LARGE_BYTES:
        return _sums(parts, [parts] * len(parts))
    shards = reduce_scatter([part.reshape(-1) for part in parts])
    return [whole.reshape(parts[0].shape) for whole in all_gather(shards)]


def _sums(homes: Sequence[Array], addends: Sequence[Sequence[Array]]) -> list[Array]:
    """On the card of each home, the sum of its addends, which come one from each card."""
    if len(homes) == 1:
        return [addends[0][0]]
    if len(homes) == 2:  # then no launch need move a card's own addend
        theirs = _copies([addends[0][1], addends[1][0]], [home.device for home in homes])
        return [addends[0][0] + theirs[0], theirs[1] + addends[1][1]]
    sources = [[expand_dims(each) for each in mine] for mine in addends]
    rooms = [room_to_join("sum", mine, 0, home) for mine, home in zip(sources, homes, strict=True)]
    _exchange([places for _, places in rooms], sources)
    return [reductions.sum(stacked, axis=0) for stacked, _ in rooms]


def _exchange(targets: Sequence[Sequence[Array]], sources: Sequence[Sequence[Array]]) -> None:
    """Card i gets item j from card j. In each round, every card sends to a different one."""
    cards = range(len(targets))
    pairs = [(to, (to + turn) % len(cards)) for turn in cards for to in cards]
    transfers.send([(targets[to][sender], sources[to][sender]) for to, sender in pairs])


def _copies(sources: Sequence[Array], devices: Sequence[Device]) -> list[Array]:
    """Each source on its device: itself, if it lies there in one piece."""
    copies = [
        x if x.device is device and x.is_flat else empty(x.shape, device, dtype=x.dtype)
        for x, device in zip(sources, devices, strict=True)
    ]
    transfers.send([(to, x) for to, x in zip(copies, sources, strict=True) if to is not x])
    return copies


def _shares(length: int, count: int, unit: int = 1) -> list[int]:
    each, longer = divmod(divide_up(length, unit), count)
    ends = [min(((i + 1) * each + min(i + 1, longer)) * unit, length) for i in range(count)]
    return [end - start for start, end in zip([0, *ends], ends, strict=False)]


def _devices(machine: Iterable[Device]) -> list[Device]:
    if not isinstance(machine, Iterable) or not (devices := list(machine)):
        raise InputError(f"give a Machine, or a list of its cards, not {machine!r}")
    return devices


def _check(operator: str, parts: Sequence[Array]) -> None:
    if not isinstance(parts, list | tuple) or not parts:
        raise InputError(f"{operator} takes a list with one array for each card")
    require_arrays(operator, *parts)
    if len({part.card for part in parts}) < len(parts):
        raise InputError(f"{operator} takes one array for each card, but two are on the same")


def _check_addends(operator: str, parts: Sequence[Array]) -> None:
    _check(operator, parts)
    result_type(operator, parts[0].dtype)
    for part in parts:
        if part.dtype is q8_0 or (part.shape, part.dtype) != (parts[0].shape, parts[0].dtype):
            raise InputError(
                f"{operator} adds floats of one shape and type, not {parts[0]} and {part}"
            )
