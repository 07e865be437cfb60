"""What a program asks of a launch: checked, then made into a job."""

import numbers
from collections.abc import Callable
from typing import Any

from etdist.api.loader import Buffer, Kernel, Loader
from etdist.driver.commands import ALONE
from etdist.driver.launch_options import Tracing, share_trace_buffer, with_stack
from etdist.errors import InputError
from etdist.firmware import layout, trace
from etdist.host.values import MOST_WORD, as_bytes, check_seconds, whole_number
from etdist.jobs import schedules
from etdist.jobs.job import Job
from memsys.addresses import place_of
from memsys.storage.store import NO_EXTENTS, Store
from noc.config import Config
from noc.native.interrupts import uninterrupted
from noc.noc import Schedule
from noc.router import MOST_TEAMS


class Request:
    def __init__(
        self,
        config: Config,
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
    ) -> None:
        check_seconds("timeout", timeout)
        if progress is not None and not callable(progress):
            raise InputError(f"progress must be a function of one number, not {progress!r}")
        if not isinstance(kernel, Kernel):
            raise InputError(
                f"expected a kernel, not {type(kernel).__name__}; Device.load gives one"
            )
        if not isinstance(tracing, Tracing | None):
            raise InputError(f"tracing must be an etdist.Tracing, not {type(tracing).__name__}")
        self._arguments = as_bytes("args", args).tobytes()
        if len(self._arguments) > layout.ARGUMENT_BYTES:
            raise InputError(
                f"args has {len(self._arguments):,} bytes; the limit is {layout.ARGUMENT_BYTES:,}"
            )
        self.mask = _shire_mask(config, shires)
        if seed is not None:
            seed = whole_number("seed", seed, 0, MOST_WORD)
        if replay is not None:
            if seed is not None:
                raise InputError("give a seed or a schedule to replay, not both")
            schedules.check(replay, self.mask)
            if timing and not replay.is_timed:
                raise InputError("only a timed run's schedule can be replayed with timing")
        if max_instructions is not None:
            max_instructions = whole_number("max_instructions", max_instructions, 1, MOST_WORD)
        self._config, self._kernel, self._max_instructions = config, kernel, max_instructions
        self.seed, self._is_timed, self.replay = seed, bool(timing), replay
        self._stack, self._tracing = stack, tracing or Tracing()
        self.check, self.stats, self.timeout, self.progress = check, stats, timeout, progress
        self.is_alone = bool(check or timing or stats or replay)

    def clash(self, loader: Loader, running: Job) -> str | None:
        """Why it cannot start beside that launch."""
        if self.is_alone:
            return ALONE
        if shared := running.entry.shire_mask & self.mask:
            return f"both need the shires {shared:#x}"
        return self.address_clash(loader, running)

    def address_clash(self, loader: Loader, running: Job) -> str | None:
        is_rival = any(each.loaded is running.kernel for each in loader.rivals(self._kernel))
        return "both kernels need one address; link them with --emit-relocs" if is_rival else None

    def load(self, loader: Loader) -> None:
        loader.require_open()
        loader.require(self._kernel, Kernel)
        with uninterrupted():
            loader.make_resident(self._kernel)

    def job(self, loader: Loader, store: Store, cycle: int, running: list[Job]) -> Job:
        """Without its memory. Follows `load`, and puts in what the firmware gives the kernel."""
        places, loaded, tracing = layout.Layout(self._config), self._kernel.loaded, self._tracing
        busy = sum(each.entry.shire_mask for each in running)
        pc, taken = loaded.elf.entry + loaded.shift, {each.entry.arguments for each in running}
        entries = (places.entry(pc, self.mask, slot) for slot in range(MOST_TEAMS))
        entry = next(each for each in entries if each.arguments not in taken)
        if self._stack is not None:
            entry = with_stack(entry, *loader.part_of(self._stack, 0, None))
        harts = trace.harts_of(self.mask & tracing.shires, tracing.harts)
        parts = places.own_parts(harts)
        if tracing.buffer is not None:
            parts = share_trace_buffer(harts, *loader.part_of(tracing.buffer, 0, None))
            if tracing.buffer is self._stack:
                raise InputError("one buffer cannot hold both the stacks and the trace")

        for brought in filter(None, (self._stack, tracing.buffer)):
            store.clear(place_of(brought.address), brought.nbytes)
        places.prepare(store, entry, self._arguments, busy)
        places.begin_trace(store, parts, tracing.events, tracing.filters, busy=busy)
        spans = {buffer: (buffer.address, buffer.nbytes) for buffer in loader.buffers}
        blank = loader.blank_buffers - {tracing.buffer}
        return Job(
            self._config,
            loaded,
            entry,
            NO_EXTENTS,
            self.replay or Schedule(self.seed, first_cycle=cycle, is_timed=self._is_timed),
            self._max_instructions,
            buffers=tuple(spans.values()),
            new_buffers=tuple(span for each, span in spans.items() if each in blank),
        )


def _shire_mask(config: Config, shires: int | None) -> int:
    every = (1 << config.shires) - 1
    if shires is None:
        return every
    if not isinstance(shires, numbers.Integral) or not 0 < int(shires) <= every:
        shown = hex(shires) if isinstance(shires, int) else repr(shires)
        raise InputError(
            f"shires must be a mask from 0x1 to {every:#x} on {config.name}, not {shown}"
        )
    return int(shires)
