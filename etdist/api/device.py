"""The chip, as a program sees it."""

import os
import weakref
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any, Self, TypeVar, get_args

import numpy as np
from numpy.typing import DTypeLike, NDArray

from etdist import configs, toolchain
from etdist.api.loader import Buffer, Kernel, Loader, number_of
from etdist.api.streams import Stream, close_streams, report
from etdist.driver.commands import Command, Launch
from etdist.driver.dispatcher import Dispatcher
from etdist.driver.execution import execute
from etdist.driver.launch_options import Tracing
from etdist.driver.request import Request
from etdist.driver.run import Run
from etdist.elf import Elf
from etdist.engines import open_engine, runtime
from etdist.engines.base import Engine
from etdist.errors import InputError
from etdist.firmware import layout
from etdist.host.cores import usable_cores
from etdist.host.values import as_bytes, check_seconds, view_as, whole_number
from etdist.hunt import search
from etdist.hunt.findings import Hunt
from etdist.hunt.trials import Rules
from etdist.jobs.job import Job
from memsys.addresses import place_of
from memsys.storage.pool import host_pool
from memsys.storage.store import Store
from noc.noc import Schedule
from shires.translate.program import Optimise

T = TypeVar("T")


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
        self._engine = open_engine(engine, self.config, address, optimise, threads)
        self._cores, self._optimise = search.Cores(engine, address, threads), optimise
        self._store = Store(self.config.dram_bytes, threads or usable_cores())
        self._dispatcher = Dispatcher(self._engine, self._store)
        self._loader = Loader(self._store, layout.Layout(self.config), self._dispatcher)
        self._cycle = 0
        # Streams and queued commands hold the Device, so this comes after the last of them.
        closing = _closing(self._loader, self._engine, self._store)
        self._on_drop = weakref.finalize(self, self._dispatcher.run_unwatched, closing)
        self._on_drop.atexit = False

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: object, *_: object) -> None:
        self._close(may_raise=kind is None)

    def close(self) -> None:
        """Abort what the streams have left, wait for other launches, and let go of the memory.

        Then raise a stream's failure that nobody has waited for.
        """
        self._close(may_raise=True)

    def _close(self, *, may_raise: bool) -> None:
        if self._dispatcher.backlog.is_inherited:
            return
        failures = close_streams(self._dispatcher)
        self._dispatcher.run(_closing(self._loader, self._engine, self._store))
        self._on_drop.detach()
        report(failures, may_raise=may_raise)

    def load(self, kernel: str | os.PathLike[str] | bytes, flags: Sequence[str] = ()) -> Kernel:
        """Load an ELF, from a file or as bytes, or a source file, which is built with `flags`."""
        if not isinstance(flags, list | tuple) or not all(isinstance(f, str) for f in flags):
            raise InputError(f'flags must be a list of words, such as ["-O3", "-g"], not {flags!r}')
        if isinstance(kernel, bytes):
            elf = Elf.parse(kernel, "the kernel")
        elif not isinstance(kernel, str | os.PathLike):
            raise InputError(f"a kernel is a path or an ELF's bytes, not {type(kernel).__name__}")
        elif (path := Path(kernel)).suffix in toolchain.SOURCE_SUFFIXES:
            elf = Elf.parse(toolchain.compile_kernel([path], flags), path.name)
        else:
            elf = Elf.read(path)
        return self._call(lambda: self._loader.load(elf))

    def alloc(self, nbytes: int) -> Buffer:
        """A buffer of zeros."""

        def alloc() -> Buffer:
            self._loader.blank_buffers.add(buffer := self._loader.allocate(nbytes))
            return buffer

        return self._call(alloc)

    def upload(self, data: Any) -> Buffer:
        """A buffer with a copy of an array, in C order, or of any bytes."""
        raw = as_bytes("data to upload", data)

        def upload() -> Buffer:
            buffer = self._loader.allocate(raw.size)
            try:
                self._store.write(place_of(buffer.address), raw)
            except MemoryError:
                buffer.free()
                host_pool().trim()
                raise
            return buffer

        return self._call(upload)

    def write(self, buffer: Buffer, data: Any, *, offset: int = 0) -> None:
        """Copy an array, in C order, or any bytes into a buffer, `offset` bytes from its start."""
        raw = as_bytes("data to write", data)

        def write() -> None:
            address, _ = self._loader.part_of(buffer, offset, raw.size)
            self._store.write(place_of(address), raw)
            self._loader.blank_buffers.discard(buffer)

        self._call(write)

    def download(
        self,
        buffer: Buffer,
        dtype: DTypeLike = np.uint8,
        *,
        offset: int = 0,
        nbytes: int | None = None,
    ) -> NDArray[Any]:
        """A copy of the buffer, or of some of its bytes, as a flat array."""

        def download() -> NDArray[np.uint8]:
            address, size = self._loader.part_of(buffer, offset, nbytes)
            return self._store.read(place_of(address), size)

        return view_as(self._call(download), dtype)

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

        def copy() -> None:
            data = self.download(source, offset=source_offset, nbytes=nbytes)
            self.write(target, data, offset=offset)

        self._call(copy)

    def stream(self) -> Stream:
        """A new queue of copies and launches, which runs beside the program and other streams."""
        self._loader.require_open()
        return Stream(self, self._dispatcher, self._command_for)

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
        request = Request(
            self.config,
            kernel,
            args,
            shires,
            seed,
            check=check,
            timing=timing,
            stats=stats,
            stack=stack,
            tracing=tracing,
            replay=replay,
            max_instructions=max_instructions,
            timeout=timeout,
            progress=progress,
        )
        run: Run = self._dispatcher.run(self._command_for(request))
        return run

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
        job = self._job_apart(
            Request(self.config, kernel, args, shires, max_instructions=max_instructions)
        )
        buffers = range(len(job.buffers)) if outputs is None else outputs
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

        options: dict[str, Any] = {"timing": timing, "max_instructions": max_instructions}
        request = Request(self.config, kernel, args, shires, seed, **options)
        return serve(self._job_apart(request), port, tell)

    def _call(self, act: Callable[[], T]) -> T:
        def if_open() -> T:
            self._loader.require_open()
            return act()

        return self._dispatcher.call(if_open)

    def _command_for(self, request: Request) -> Launch:
        def act() -> Job | Run:
            request.load(self._loader)
            job = request.job(self._loader, self._store, self._cycle, self._dispatcher.running)
            self._loader.blank_buffers.clear()
            command.on_run = partial(self._note_run, self._cycle)
            if not request.is_alone:
                return job
            limits = request.timeout, partial(self._dispatcher.attend, command)
            return execute(
                self._engine, self._store, job, *limits, check=request.check, stats=request.stats
            )

        clash = partial(request.clash, self._loader)
        command = Launch(act, clash, timeout=request.timeout, progress=request.progress)
        return command

    def _note_run(self, first_cycle: int, run: Run) -> None:
        duration = run.cycles if run.timing else run.instructions
        self._cycle = max(self._cycle, first_cycle + duration)

    def _job_apart(self, request: Request) -> Job:
        """For a chip of its own, which starts with a copy of memory."""

        def act() -> Job:
            request.load(self._loader)
            store = Store(self.config.dram_bytes)
            store.adopt(self._store.snapshot())
            job = request.job(self._loader, store, self._cycle, [])
            return replace(job, memory=store.snapshot())

        job: Job = self._dispatcher.run(Command(act, partial(request.address_clash, self._loader)))
        return job


def _closing(loader: Loader, engine: Engine, store: Store) -> Command:
    def let_go() -> None:
        if loader.is_open:
            loader.is_open = False
            engine.close()
            store.close()

    return Command(let_go, clash=lambda _: "the Device is closing")
