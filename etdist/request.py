"""What a program asks of a launch: checked, then made into a job."""

import numbers
from typing import Any

from configs import Config
from etdist import layout, schedules
from etdist.errors import InputError
from etdist.job import Job
from etdist.launch_options import Tracing, set_tracing, with_stack
from etdist.loader import Buffer, Kernel, Loader
from etdist.values import MOST_WORD, as_bytes, whole_number
from memsys.addresses import place_of
from memsys.store import Store
from noc.noc import Schedule
from shires.shire import Entry


class Request:
    def __init__(
        self,
        config: Config,
        args: Any,
        shires: int | None,
        seed: int | None,
        max_instructions: int | None,
        timing: bool = False,
        replay: Schedule | None = None,
        stack: Buffer | None = None,
        tracing: Tracing | None = None,
    ) -> None:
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
        self._config, self._max_instructions = config, max_instructions
        self._seed, self._is_timed, self._replay = seed, bool(timing), replay
        self._stack, self._tracing = stack, tracing

    def job(self, kernel: Kernel, loader: Loader, store: Store, cycle: int) -> Job:
        """Also puts the kernel, and what the firmware gives it, into memory."""
        places = layout.Layout(self._config)
        loader.make_resident(kernel)
        places.prepare(store, self._arguments, self.mask)
        entry = Entry(
            pc=kernel.loaded.elf.entry + kernel.loaded.shift,
            arguments=places.arguments,
            environment=layout.ENVIRONMENT,
            shire_mask=self.mask,
            stack_top=layout.STACK_TOP,
            stack_bytes=layout.STACK_BYTES,
        )
        if self._stack is not None:
            entry = with_stack(entry, *loader.part_of(self._stack, 0, None))
            store.clear(place_of(self._stack.address), self._stack.nbytes)
        if self._tracing is not None:
            set_tracing(store, self._tracing)
        spans = {buffer: (buffer.address, buffer.nbytes) for buffer in loader.buffers}
        return Job(
            self._config,
            kernel.loaded,
            entry,
            store.snapshot(),
            self._replay or Schedule(self._seed, first_cycle=cycle, is_timed=self._is_timed),
            self._max_instructions,
            buffers=tuple(spans.values()),
            new_buffers=tuple(span for each, span in spans.items() if each in loader.blank_buffers),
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
