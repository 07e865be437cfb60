"""Launches with arguments that describe their own buffers, so that any Device can run them."""

from __future__ import annotations

import contextlib
import math
from collections.abc import Iterator, Sequence
from dataclasses import KW_ONLY, dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import DTypeLike, NDArray


@dataclass(frozen=True)
class BufferPlan:
    """A buffer that is made for one launch, and freed after it."""

    _: KW_ONLY
    name: str = ""  # for reports
    is_raw: bool = False  # it suits any pointer, such as a `uint32_t *` that is used for floats

    def place(self, device: Any) -> Any:
        raise NotImplementedError

    def _upload(self, device: Any, array: NDArray[Any]) -> Any:
        return device.upload(array.data if self.is_raw else array, name=self.name)


@dataclass(frozen=True)
class Input(BufferPlan):
    """An array to upload. A bare array among the arguments is one too, and raw if it is uint8."""

    array: NDArray[Any]

    @property
    def nbytes(self) -> int:
        return self.array.nbytes

    def place(self, device: Any) -> Any:
        return self._upload(device, self.array)


@dataclass(frozen=True)
class Output(BufferPlan):
    """A buffer to download after the launch. It starts as `initial`, or else as zeros."""

    shape: tuple[int, ...]
    dtype: DTypeLike
    initial: NDArray[Any] | None = None

    @classmethod
    def starting_as(cls, array: NDArray[Any]) -> Output:
        return cls(array.shape, array.dtype, array)

    @property
    def nbytes(self) -> int:
        return math.prod(self.shape) * np.dtype(self.dtype).itemsize

    def place(self, device: Any) -> Any:
        if self.initial is not None:
            return self._upload(device, self.initial)
        size = [self.nbytes] if self.is_raw else [self.shape, self.dtype]
        return device.alloc(*size, name=self.name)

    def read(self, source: Any, buffer: Any) -> NDArray[Any]:
        """Download the buffer from a Device or a Run, with this output's type and shape."""
        return np.reshape(source.download(buffer, self.dtype), self.shape)


@dataclass(frozen=True)
class Scratch(BufferPlan):
    """Zeros for the kernel's own use."""

    nbytes: int

    def place(self, device: Any) -> Any:
        return device.alloc(self.nbytes, name=self.name)


Argument = int | float | np.generic | NDArray[Any] | Input | Output | Scratch
"""A number or a pointer in the kernel's argument struct."""


class CallResult(NamedTuple):
    run: Any
    outputs: list[NDArray[Any]]


def call(device: Any, kernel: Any, arguments: Sequence[Argument], **options: Any) -> CallResult:
    """Upload, launch with `options`, download the outputs, and free every buffer.

    The device is a Device, or a stand-in with the same methods, such as the benchmark's SysEmu.
    """
    with placed(device, arguments) as (args, outputs):
        run = device.launch(kernel, args=args, **options)
        return CallResult(run, [output.read(device, buffer) for buffer, output in outputs])


@contextlib.contextmanager
def placed(
    device: Any, arguments: Sequence[Argument]
) -> Iterator[tuple[list[Any], list[tuple[Any, Output]]]]:
    """Give the `args` for a launch, and each output with its buffer. Frees the buffers after."""
    with contextlib.ExitStack() as cleanup:
        args, outputs = [], []
        for argument in arguments:
            plan = _planned(argument)
            if not isinstance(plan, BufferPlan):
                args.append(argument)
                continue
            args.append(buffer := plan.place(device))
            cleanup.callback(buffer.free)
            if isinstance(plan, Output):
                outputs.append((buffer, plan))
        yield args, outputs


def _planned(argument: Argument) -> Argument:
    if isinstance(argument, np.ndarray):
        return Input(argument, is_raw=argument.dtype == np.uint8)
    return argument
