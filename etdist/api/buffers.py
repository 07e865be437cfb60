"""What a program holds of device memory: buffers and kernels."""

from dataclasses import dataclass, field
from typing import Any, Protocol

import numpy as np
from numpy.typing import DTypeLike, NDArray

from etdist.jobs.job import LoadedElf, Span
from memsys.storage.store import Bytes


class BlockOwner(Protocol):
    """The Device's side of a block. Both calls wait their turn among its commands."""

    def free(self, block: "MemoryBlock") -> None: ...

    def download(self, buffer: "Buffer") -> Bytes: ...


@dataclass(frozen=True, eq=False)
class MemoryBlock:
    address: int
    nbytes: int
    owner: BlockOwner = field(repr=False)

    @property
    def span(self) -> Span:
        return self.address, self.nbytes

    def free(self) -> None:
        self.owner.free(self)


@dataclass(frozen=True, eq=False)
class Buffer(MemoryBlock):
    """Device memory. Without a `dtype` it is plain bytes, and suits a pointer of any type."""

    dtype: np.dtype[Any] | None
    shape: tuple[int, ...]
    name: str

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> NDArray[Any]:
        if copy is False:
            raise ValueError("a Buffer is on the device, so an array of it is always a copy")
        array = self.owner.download(self).view(self.dtype or np.uint8).reshape(self.shape)
        return np.asarray(array, dtype)


@dataclass(frozen=True)
class DevicePointer:
    """An address as a launch's argument. The launch holds on to `keeper`, which keeps it valid."""

    address: int
    dtype: np.dtype[Any]
    buffer: Buffer  # of the same Device
    keeper: object


class DeviceArray:
    """The base of arrays that manage their own memory, as those of `etdist.ops` do."""

    __slots__ = ()

    def pointer(self) -> DevicePointer:
        raise NotImplementedError


@dataclass(frozen=True, eq=False)
class Kernel(MemoryBlock):
    """A loaded ELF. Its variables keep their values from one launch to the next."""

    loaded: LoadedElf = field(repr=False)
