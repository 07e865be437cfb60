"""Turns a kernel, buffers and arrays into a launch command, which knows only addresses."""

import warnings
from functools import partial

import numpy as np

from etdist.api.arguments import ArrayArgument, pack
from etdist.api.buffers import Buffer, Kernel
from etdist.api.loader import Loader
from etdist.driver.launch import Launch
from etdist.driver.options import LaunchOptions
from etdist.errors import InputError
from etdist.host.values import as_bytes, as_dtype
from memsys.addresses import place_of
from noc.native.interrupts import uninterrupted


class _HostArray:
    """An array among the arguments. It has a buffer while the launch runs."""

    def __init__(self, argument: ArrayArgument) -> None:
        self._array, self._name = argument.array, argument.name
        self._given = as_bytes(self._name, self._array).copy()
        self._buffer: Buffer | None = None

    def upload(self, loader: Loader) -> int:
        self._buffer = self._buffer or loader.upload(self._given, name=self._name)
        return self._buffer.address

    def copy_back(self, loader: Loader) -> None:
        """Only the elements that changed, since another argument may be a view of the same."""
        array, buffer = self._array, self._buffer
        if not buffer:
            return
        # A look is no copy, so an input costs no time on the program's clock.
        changed = loader.memory.store.read(place_of(buffer.address), buffer.nbytes) != self._given
        if changed.any() and array.flags.writeable:
            result = loader.read(buffer).view(as_dtype(array.dtype)).reshape(array.shape)
            np.copyto(array, result, where=changed.reshape(*array.shape, -1).any(axis=-1))
        loader.release(buffer)
        if changed.any() and not array.flags.writeable:
            text = f"the kernel wrote to {self._name}, which is read-only, so that is lost"
            warnings.warn(text, RuntimeWarning, stacklevel=1)


def launch_command(loader: Loader, kernel: Kernel, args: object, options: LaunchOptions) -> Launch:
    """The command has the arguments as they are now."""
    if not isinstance(kernel, Kernel):
        raise InputError(f"expected a kernel, not {type(kernel).__name__}; Device.load gives one")
    loader.require_own(kernel)
    packed = pack(args, kernel.loaded.elf)
    arrays = {id(each.array): _HostArray(each) for each in packed.arrays}

    @uninterrupted()
    def prepare() -> None:
        loader.require(kernel, Kernel)
        brought = options.stack, options.tracing and options.tracing.buffer
        for buffer in [*packed.buffers, *(each for each in brought if each is not None)]:
            loader.require(buffer, Buffer)
        loader.make_resident(kernel)
        arguments = bytearray(packed.data)
        for offset, array, _ in packed.arrays:
            arguments[offset : offset + 8] = arrays[id(array)].upload(loader).to_bytes(8, "little")
        launch.arguments = bytes(arguments)

    @uninterrupted()
    def finish() -> None:
        for array in arrays.values():
            array.copy_back(loader)

    launch = Launch(
        act=prepare,
        clash=partial(loader.address_clash, kernel),
        on_end=finish,
        kernel=kernel.loaded,
        arguments=packed.data,
        shire_mask=options.mask_on(loader.memory.config),
        options=options,
    )
    return launch
