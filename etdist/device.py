"""The chip, as a program sees it."""

import os
import weakref
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any, Self, get_args

import numpy as np
from numpy.typing import DTypeLike, NDArray

import configs
from etdist import layout, runtime, toolchain
from etdist.cores import usable_cores
from etdist.elf import Elf
from etdist.engines import open_engine
from etdist.errors import InputError
from etdist.execution import execute
from etdist.hunt import search
from etdist.hunt.findings import Hunt
from etdist.hunt.trials import Rules
from etdist.job import Job
from etdist.launch_options import Tracing
from etdist.launcher import Launcher
from etdist.loader import Buffer, Kernel, Loader, number_of
from etdist.memory import Memory
from etdist.request import Request
from etdist.run import Run
from etdist.streams import Stream
from etdist.values import as_bytes, check_seconds, view_as, whole_number
from memsys.addresses import place_of
from memsys.store import Store
from noc.noc import Schedule
from shires.translate.program import Optimise


class Device:
    """A simulated chip and its memory. Close it, or use it in a `with` block."""

    def __init__(
        self,
        config: str | os.PathLike[str] | configs.Config = configs.DEFAULT,
        engine: str = "local",
        address: str | None = None,
        *,
        threads: int | None = None,
        optimise: Optimise = "hot",
    ) -> None:
        try:
            self.config = config if isinstance(config, configs.Config) else configs.load(config)
        except configs.ConfigError as error:
            raise InputError(str(error)) from None
        if optimise not in get_args(Optimise):
            raise InputError(f"optimise must be one of {get_args(Optimise)}, not {optimise!r}")
        if threads is not None:
            threads = whole_number("threads", threads, 1, 1024)
        runtime.load()
        new_engine = partial(open_engine, engine, self.config, address, optimise, threads)
        self._engine = new_engine()
        self._cores, self._optimise = search.Cores(engine, address, threads), optimise
        self._memory = Memory(self.config.dram_bytes, threads or usable_cores())
        self._loader = Loader(self._memory, layout.Layout(self.config))
        # A second Ray engine would start a second set of actors.
        another = new_engine if engine == "local" else None
        self._launcher = Launcher(self._memory, self._loader, self._engine, another)
        self._streams: weakref.WeakSet[Stream] = weakref.WeakSet()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        """Abort what the streams have left, wait for other launches, and let go of the memory."""
        for stream in list(self._streams):
            stream.close()
        with self._memory.lock:
            if self._loader.is_open:
                self._loader.is_open = False
                self._launcher.close()
                self._store.close()

    def load(self, kernel: str | os.PathLike[str] | bytes, flags: Sequence[str] = ()) -> Kernel:
        """Load an ELF, from a file or as bytes, or a source file, which is built with `flags`."""
        if isinstance(kernel, bytes):
            elf = Elf.parse(kernel, "the kernel")
        elif not isinstance(kernel, str | os.PathLike):
            raise InputError(f"a kernel is a path or an ELF's bytes, not {type(kernel).__name__}")
        elif (path := Path(kernel)).suffix in toolchain.SOURCE_SUFFIXES:
            elf = Elf.parse(toolchain.compile_kernel([path], flags), path.name)
        else:
            elf = Elf.read(path)
        with self._in_use():
            return self._loader.load(elf)

    def alloc(self, nbytes: int) -> Buffer:
        """A buffer of zeros."""
        with self._in_use():
            self._loader.blank_buffers.add(buffer := self._loader.allocate(nbytes))
            return buffer

    def upload(self, data: Any) -> Buffer:
        """A buffer with a copy of an array, in C order, or of any bytes."""
        raw = as_bytes("data to upload", data)
        with self._in_use():
            buffer = self._loader.allocate(raw.size)
            self._store.write(place_of(buffer.address), raw)
            return buffer

    def write(self, buffer: Buffer, data: Any, *, offset: int = 0) -> None:
        """Copy an array, in C order, or any bytes into a buffer, `offset` bytes from its start."""
        raw = as_bytes("data to write", data)
        with self._in_use():
            address, _ = self._loader.part_of(buffer, offset, raw.size)
            self._store.write(place_of(address), raw)
            self._loader.blank_buffers.discard(buffer)

    def download(
        self,
        buffer: Buffer,
        dtype: DTypeLike = np.uint8,
        *,
        offset: int = 0,
        nbytes: int | None = None,
    ) -> NDArray[Any]:
        """A copy of the buffer, or of some of its bytes, as a flat array."""
        with self._in_use():
            address, nbytes = self._loader.part_of(buffer, offset, nbytes)
            raw = self._store.read(place_of(address), nbytes)
        return view_as(raw, dtype)

    def copy(
        self,
        target: Buffer,
        source: Buffer,
        *,
        offset: int = 0,
        source_offset: int = 0,
        nbytes: int | None = None,
    ) -> None:
        """Copy between buffers. The two parts may overlap."""
        with self._in_use():
            data = self.download(source, offset=source_offset, nbytes=nbytes)
            self.write(target, data, offset=offset)

    def stream(self) -> Stream:
        """A new queue of copies and launches, which runs beside the program and other streams."""
        with self._in_use():
            self._streams.add(stream := Stream(self))
            return stream

    def launch(
        self,
        kernel: Kernel,
        args: Any = b"",
        shires: int | None = None,
        seed: int | None = None,
        *,
        check: bool = False,
        timing: bool = False,
        stats: bool = False,
        stack: Buffer | None = None,
        tracing: Tracing | None = None,
        replay: Schedule | None = None,
        max_instructions: int | None = None,
        timeout: float | None = None,
        progress: Callable[[int], object] | None = None,
    ) -> Run:
        """Run a kernel on every hart of the shires in the mask, all by default, and wait for it."""
        check_seconds("timeout", timeout)
        if progress is not None and not callable(progress):
            raise InputError(f"progress must be a function of one number, not {progress!r}")

        request = Request(
            self.config, args, shires, seed, max_instructions, timing, replay, stack, tracing
        )

        def prepare() -> Job:
            self._launcher.wait_for_room(kernel, request.mask, progress)
            job = self._prepare(kernel, request)
            self._loader.blank_buffers.clear()
            return job

        return self._launcher.launch(
            prepare,
            partial(execute, timeout=timeout, on_progress=progress, check=check, stats=stats),
        )

    def hunt(
        self,
        kernel: Kernel,
        args: Any = b"",
        shires: int | None = None,
        seeds: int | Iterable[int] = 20,
        *,
        is_right: Callable[[Run], object] | None = None,
        outputs: Iterable[Buffer] | None = None,
        shrink_seconds: float = 60,
        max_instructions: int | None = None,
        timeout: float | None = None,
        progress: Callable[[str], object] | None = None,
    ) -> Hunt:
        """Try a launch under many seeds, and shrink a run that fails. Buffers stay as they are.

        A run fails if it raises an error, or if `is_right` rejects it. Without `is_right`, it also
        fails if its prints or `outputs`, by default all buffers, differ from the usual order's.
        """
        seeds = search.list_seeds(seeds)
        check_seconds("timeout", timeout)
        check_seconds("shrink_seconds", shrink_seconds or None)
        if is_right is not None and not callable(is_right):
            raise InputError("is_right must be a function that takes a Run")
        if outputs is not None and not isinstance(outputs, Iterable):
            raise InputError("outputs must be a list of buffers")
        with self._in_use():
            job = self._prepare(kernel, Request(self.config, args, shires, None, max_instructions))
            buffers = self._loader.buffers if outputs is None else outputs
            rules = Rules(tuple(number_of(each, job) for each in buffers), timeout, self._optimise)
        return search.hunt(job, rules, self._cores, seeds, is_right, shrink_seconds, progress)

    def debug(
        self,
        kernel: Kernel,
        args: Any = b"",
        shires: int | None = None,
        seed: int | None = None,
        *,
        timing: bool = False,
        max_instructions: int | None = None,
        port: int = 0,
        tell: Callable[[str], object] = print,
    ) -> Run | None:
        """Serve a launch to GDB, as `etdist.debug.server.serve` does. Buffers stay as they are."""
        from etdist.debug.server import serve

        request = Request(self.config, args, shires, seed, max_instructions, timing)
        with self._in_use():
            job = self._prepare(kernel, request)
        return serve(job, port, tell)

    def _prepare(self, kernel: Kernel, request: Request) -> Job:
        self._launcher.wait_for_room(kernel, 0)
        return request.job(kernel, self._loader, self._store, self._launcher.cycle)

    @property
    def _store(self) -> Store:
        return self._memory.store

    @contextmanager
    def _in_use(self) -> Iterator[None]:
        with self._memory.lock:
            self._loader.require_open()
            yield
