"""Turns a kernel, buffers and arrays into a launch command, which knows only addresses."""

import warnings
from functools import partial
from weakref import WeakSet

import numpy as np

from etdist.api.arguments import ArrayArgument, pack
from etdist.api.buffers import Buffer, Kernel
from etdist.api.loader import Loader
from etdist.driver.launch import Launch
from etdist.driver.options import LaunchOptions
from etdist.errors import InputError
from etdist.host.values import as_bytes, as_dtype
from memsys.addresses import place_of
from noc.native.forks import fork_safe_lock
from noc.native.interrupts import uninterrupted


class _HostArray:
    """An array among the arguments. It has a buffer while the launch runs."""

    def __init__(self, argument: ArrayArgument) -> None:
        self._array, self.name = argument.array, argument.name
        self._buffer: Buffer | None = None
        self._take_contents()
        with _lock:
            _waiting.add(self)

    def _take_contents(self) -> None:
        self._given = as_bytes(self.name, self._array).copy()

    def upload(self, loader: Loader) -> int:
        with _lock:
            _waiting.discard(self)
        self._buffer = self._buffer or loader.upload(self._given, self._array, self.name)
        return self._buffer.address

    def copy_back(self, loader: Loader) -> bool:
        """Give the array what the kernel changed. Returns False if that is lost."""
        array, buffer, self._buffer = self._array, self._buffer, None
        if not buffer:
            return True
        # A look is no copy, so an input costs no time on the program's clock.
        changed = loader.memory.store.read(place_of(buffer.address), buffer.nbytes) != self._given
        if changed.any() and array.flags.writeable:
            result = loader.read(buffer).view(as_dtype(array.dtype)).reshape(array.shape)
            # Only the changes, since another argument may be a view of the same memory.
            np.copyto(array, result, where=changed.reshape(*array.shape, -1).any(axis=-1))
            with _lock:
                later = [each for each in _waiting if np.may_share_memory(each._array, array)]
            for each in later:
                each._take_contents()
        loader.release(buffer)
        return array.flags.writeable or not changed.any()


# The arrays of launches that have not begun, which must see what earlier launches write.
_waiting = WeakSet[_HostArray]()
_lock = fork_safe_lock()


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
        for buffer in [*packed.buffers, *options.regions]:
            loader.require(buffer, Buffer)
        loader.make_resident(kernel)
        arguments = bytearray(packed.data)
        for offset, array, _ in packed.arrays:
            arguments[offset : offset + 8] = arrays[id(array)].upload(loader).to_bytes(8, "little")
        launch.arguments = bytes(arguments)

    @uninterrupted()
    def finish() -> None:
        if lost := [array.name for array in arrays.values() if not array.copy_back(loader)]:
            text = f"the kernel wrote to {lost[0]}, which is read-only, so that is lost"
            warnings.warn(text, RuntimeWarning, stacklevel=1)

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
