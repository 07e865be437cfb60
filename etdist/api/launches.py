"""Turns a kernel, buffers and arrays into a launch command, which knows only addresses."""

from functools import partial

from etdist.api.arguments import ArrayArgument, pack
from etdist.api.buffers import Buffer, Kernel
from etdist.api.loader import Loader
from etdist.driver.launch import Launch
from etdist.driver.options import LaunchOptions
from etdist.errors import InputError
from etdist.host.values import as_bytes
from memsys.storage.store import Bytes
from noc.native.interrupts import uninterrupted


def launch_command(loader: Loader, kernel: Kernel, args: object, options: LaunchOptions) -> Launch:
    """It has the arguments as they are now. Arrays among them get a buffer while it runs."""
    if not isinstance(kernel, Kernel):
        raise InputError(f"expected a kernel, not {type(kernel).__name__}; Device.load gives one")
    loader.require_own(kernel)
    packed = pack(args, kernel.loaded.elf)
    contents = [as_bytes(each.name, each.array).copy() for each in packed.arrays]
    uploaded: dict[int, Buffer] = {}  # by the id of an array, which may be passed twice

    @uninterrupted()
    def prepare() -> None:
        loader.require(kernel, Kernel)
        brought = options.stack, options.tracing and options.tracing.buffer
        for buffer in [*packed.buffers, *(each for each in brought if each is not None)]:
            loader.require(buffer, Buffer)
        loader.make_resident(kernel)
        arguments = bytearray(packed.data)
        for each, content in zip(packed.arrays, contents, strict=True):
            arguments[each.offset : each.offset + 8] = upload(each, content).address.to_bytes(
                8, "little"
            )
        launch.arguments = bytes(arguments)

    def upload(argument: ArrayArgument, content: Bytes) -> Buffer:
        if id(argument.array) not in uploaded:
            uploaded[id(argument.array)] = loader.upload(content, name=argument.name)
        return uploaded[id(argument.array)]

    @uninterrupted()
    def copy_back() -> None:
        for _, array, _, is_written in packed.arrays:
            if is_written and launch.run:
                result = loader.read(uploaded[id(array)])
                array[...] = result.view(array.dtype.newbyteorder("<")).reshape(array.shape)
        for buffer in uploaded.values():
            loader.release(buffer)

    launch = Launch(
        act=prepare,
        clash=partial(loader.address_clash, kernel),
        on_end=copy_back,
        kernel=kernel.loaded,
        arguments=packed.data,
        shire_mask=options.mask_on(loader.memory.config),
        options=options,
    )
    return launch
