"""The chip, as a program sees it."""

import os
import weakref
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from functools import partial
from pathlib import Path
from typing import Any, Self, get_args

import numpy as np
from numpy.typing import DTypeLike, NDArray

from etdist import configs, toolchain
from etdist.api.buffers import Buffer, Kernel
from etdist.api.launches import launch_command
from etdist.api.loader import Loader
from etdist.api.program import WatchedProgram
from etdist.api.streams import Stream, close_streams, report
from etdist.api.watching import ProgramWatcher
from etdist.driver.commands import Command
from etdist.driver.dispatcher import Dispatcher
from etdist.driver.launch import Launch
from etdist.driver.memory import DeviceMemory
from etdist.driver.options import LaunchOptions
from etdist.driver.peers import PeerCopy, give_copies
from etdist.driver.run import Run
from etdist.elf import Elf
from etdist.engines.base import Engine
from etdist.engines.opening import open_engine
from etdist.errors import InputError
from etdist.host.cores import usable_cores
from etdist.host.values import as_bytes, as_dtype, as_shape, check_seconds, view_as, whole_number
from etdist.hunt import search
from etdist.hunt.findings import Hunt
from etdist.hunt.trials import Rules
from etdist.jobs.recording import Leg, Recording
from shires.translate.program import Optimise


class Device:
    """A simulated chip and its memory. Close it, or use it in a `with` block."""

    _cards: list[Dispatcher] | None = None  # of its Machine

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
        self._engine = open_engine(engine, self.config, address, optimise, threads)
        self._cores, self._optimise = search.Cores(engine, address, threads), optimise
        memory = DeviceMemory(self.config, threads or usable_cores())
        self._dispatcher = Dispatcher(self._engine, memory, self._cards)
        self._loader = Loader(self._dispatcher)
        self._watchers: list[ProgramWatcher] = []
        # Streams and queued commands hold the Device, so this comes after the last of them.
        closing = _closing(self._loader, self._engine)
        self._on_drop = weakref.finalize(self, self._dispatcher.run_from_finalizer, closing)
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
        if self._dispatcher.queues.is_inherited:
            return
        failures = close_streams(self._dispatcher)
        self._dispatcher.run(_closing(self._loader, self._engine))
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
        return self._dispatcher.call(lambda: self._loader.load(elf))

    def alloc(
        self, nbytes: int | Sequence[int], dtype: DTypeLike | None = None, *, name: str = ""
    ) -> Buffer:
        """A buffer of zeros: so many bytes or, with a `dtype`, an array of that shape."""
        layout = (
            as_shape(nbytes, has_dtype=dtype is not None),
            None if dtype is None else as_dtype(dtype),
        )
        return self._dispatcher.call(lambda: self._loader.allocate(*layout, _checked_name(name)))

    def upload(self, data: Any, *, name: str = "") -> Buffer:
        """A buffer with a copy of an array, in C order, or of any bytes."""
        raw = as_bytes("data to upload", data)
        return self._dispatcher.call(lambda: self._loader.upload(raw, data, _checked_name(name)))

    def write(self, buffer: Buffer, data: Any, *, offset: int = 0) -> None:
        """Copy an array, in C order, or any bytes into a buffer, `offset` bytes from its start."""
        raw = as_bytes("data to write", data)
        self._dispatcher.call(lambda: self._loader.write(buffer, raw, offset))

    def download(
        self,
        buffer: Buffer,
        dtype: DTypeLike = np.uint8,
        *,
        offset: int = 0,
        nbytes: int | None = None,
    ) -> NDArray[Any]:
        """A copy of the buffer, or of some of its bytes, as a flat array."""
        raw = self._dispatcher.call(lambda: self._loader.read(buffer, offset, nbytes))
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
        """Copy between buffers. The two parts may overlap, or be on two cards of a Machine."""
        if between_cards := self._peer_copy(target, source, offset, source_offset, nbytes):
            give_copies(self._dispatcher, [between_cards], command := Command(None))
            try:
                self._dispatcher.wait(command)
            except BaseException:
                self._dispatcher.queues.abort([command])
                raise
            command.result()
            return
        read = partial(self._loader.read, source, source_offset, nbytes)
        self._dispatcher.call(lambda: self._loader.write(target, read(), offset))

    def stream(self) -> Stream:
        """A new queue of copies and launches, which runs beside the program and other streams."""
        self._loader.require_open()
        return Stream(self, self._dispatcher)

    def launch(
        self,
        kernel: Kernel,
        args: Any = b"",
        shires: int | None = None,
        seed: int | None = None,
        **options: Any,
    ) -> Run:
        """Run a kernel on every hart of the shires in the mask, all by default, and wait for it.

        `args` has the struct's fields, or its bytes. `LaunchOptions` lists the options.
        """
        run: Run = self._dispatcher.run(self._command_for(kernel, args, shires, seed, **options))
        return run

    def watch(
        self,
        *,
        check: bool = False,
        timing: bool = False,
        seed: int | None = None,
        record: bool = False,
    ) -> AbstractContextManager[WatchedProgram]:
        """Cover every launch and copy that is given in the block, as one program.

        The end of the block waits for them. A long program can be saved only with `record`.
        """
        return watch([self], LaunchOptions(seed=seed, check=check, timing=timing), record=record)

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
        search.check_rules(is_right, outputs, timeout)
        check_seconds("shrink_seconds", shrink_seconds or None)
        plan = self._plan(kernel, args, LaunchOptions(shires, max_instructions=max_instructions))
        buffers = range(len(plan.job.buffers)) if outputs is None else outputs
        rules = Rules(tuple(map(plan.job.number_of, buffers)), timeout, self._optimise)
        return search.hunt(plan, rules, self._cores, seeds, is_right, shrink_seconds, progress)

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

        options = LaunchOptions(shires, seed, timing=timing, max_instructions=max_instructions)
        return serve(self._plan(kernel, args, options), port, tell)

    def _command_for(self, kernel: Kernel, args: Any = b"", *placed: Any, **named: Any) -> Launch:
        options = self._as_watched(LaunchOptions(*placed, **named))
        launch = launch_command(self._loader, kernel, args, options)
        launch.owner = self
        return launch

    def _peer_copy(
        self,
        target: Buffer,
        source: Buffer,
        offset: int = 0,
        source_offset: int = 0,
        nbytes: int | None = None,
    ) -> PeerCopy | None:
        """None unless the buffers are on two cards of this one's Machine."""
        to, of = (getattr(each, "owner", None) for each in (target, source))
        if not isinstance(to, Loader) or not isinstance(of, Loader) or to is of:
            return None
        if not {to.dispatcher, of.dispatcher}.issubset(self._dispatcher.cards):
            return None
        read = partial(of.read, source, source_offset, nbytes)
        return PeerCopy(
            of.dispatcher, read, to.dispatcher, partial(to.write, target, offset=offset)
        )

    def _as_watched(self, options: LaunchOptions) -> LaunchOptions:
        """The innermost watch's seed comes first."""
        for watcher in self._watchers[::-1]:
            options = watcher.applied_to(options)
        return options

    def _plan(self, kernel: Kernel, args: Any, options: LaunchOptions) -> Recording:
        """A launch for a chip of its own, which starts with a copy of memory."""
        launch = launch_command(self._loader, kernel, args, options)

        def plan() -> Recording:
            assert launch.act
            launch.act()
            memory = self._dispatcher.memory.copy()
            launch.make_job(memory, self._dispatcher.cycle, [])
            return Recording(memory.store.snapshot(), (Leg((launch.job,)),))

        recording: Recording = self._dispatcher.run(
            Command(plan, launch.on_end, clash=launch.clash)
        )
        return recording


@contextmanager
def watch(
    devices: Sequence[Device], options: LaunchOptions, *, record: bool
) -> Iterator[WatchedProgram]:
    """Of the options, `check`, `timing` and `seed` count."""
    for device in devices:
        device._loader.require_open()
    dispatchers, first = [each._dispatcher for each in devices], devices[0]
    options = first._as_watched(options) if len(devices) == 1 else options
    watcher = ProgramWatcher(dispatchers, options, first._cores, record=record)
    watcher.start()
    for device in devices:
        device._watchers.append(watcher)
    try:
        yield watcher.program
        watcher.wait()
    finally:
        for device in devices:
            device._watchers.remove(watcher)
        watcher.stop()


def _checked_name(name: object) -> str:
    if not isinstance(name, str):
        raise InputError(f"a buffer's name is text, not {type(name).__name__}")
    return name


def _closing(loader: Loader, engine: Engine) -> Command:
    def let_go() -> None:
        if loader.is_open:
            loader.is_open = False
            engine.close()
            loader.memory.store.close()

    return Command(let_go, clash=lambda _: "the Device is closing")
