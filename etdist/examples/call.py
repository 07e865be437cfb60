"""Calls a kernel with NumPy scalars and arrays, on a Device or on sys_emu."""

from __future__ import annotations

import contextlib
import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from numpy.typing import DTypeLike, NDArray

if TYPE_CHECKING:
    from etdist.api.device import Device
    from etdist.bench.sys_emu import SysEmu

Array = NDArray[Any]


@dataclass(frozen=True)
class Output:
    """A buffer to download after the launch. It starts as `initial`, or else as zeros."""

    shape: tuple[int, ...]
    dtype: DTypeLike
    initial: Array | None = None

    @classmethod
    def starting_as(cls, array: Array) -> Output:
        return cls(array.shape, array.dtype, array)

    @property
    def nbytes(self) -> int:
        return math.prod(self.shape) * np.dtype(self.dtype).itemsize


@dataclass(frozen=True)
class Scratch:
    """Zeros for the kernel's own use."""

    nbytes: int


Argument = np.generic | Array | Output | Scratch
"""One field of the kernel's argument struct. All but scalars are passed as pointers."""


class Result(NamedTuple):
    run: Any
    outputs: list[Array]


def call(
    device: Device | SysEmu, kernel: Any, arguments: Sequence[Argument], **options: Any
) -> Result:
    """Upload, launch with `options`, download the outputs, and free every buffer."""
    target: Any = device
    with placed(device, arguments) as (args, outputs):
        run = target.launch(kernel, args=args, **options)
        return Result(run, [target.download(b, out.dtype).reshape(out.shape) for b, out in outputs])


@contextlib.contextmanager
def placed(
    device: Device | SysEmu, arguments: Sequence[Argument]
) -> Iterator[tuple[bytes, list[tuple[Any, Output]]]]:
    """The argument struct, and each output with its buffer. All buffers are freed afterwards."""
    with contextlib.ExitStack() as cleanup:
        fields: list[np.generic] = []
        outputs = []
        for argument in arguments:
            if isinstance(argument, np.generic):
                fields.append(argument)
                continue
            buffer = _place(device, argument)
            cleanup.callback(buffer.free)
            fields.append(np.uint64(buffer.address))
            if isinstance(argument, Output):
                outputs.append((buffer, argument))
        yield pack(fields), outputs


def pack(fields: Sequence[np.generic]) -> bytes:
    """The fields as a C struct: each is aligned to its size."""
    packed = b""
    for field in fields:
        packed += bytes(-len(packed) % field.itemsize) + field.tobytes()
    return packed


def _place(device: Any, argument: Array | Output | Scratch) -> Any:
    if isinstance(argument, np.ndarray):
        return device.upload(argument)
    if isinstance(argument, Output) and argument.initial is not None:
        return device.upload(argument.initial)
    return device.alloc(argument.nbytes)
