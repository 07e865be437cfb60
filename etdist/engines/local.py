"""The shires in this process, stepped by one thread for each core."""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import cached_property

from etdist.engines.base import Progress, T, Ts
from etdist.engines.starts import NocStart, ShireStart, chip_start
from etdist.host.cores import usable_cores
from etdist.host.values import bits_of
from etdist.jobs.job import Job
from etdist.jobs.recording import Leg
from memsys.service import MemoryService
from memsys.storage.pool import host_pool
from memsys.storage.store import Extents, Store
from noc.config import Config
from noc.messages import NODES, SERVICE
from noc.native.address_space import HEADROOM, require_room
from noc.native.clocks import SECOND
from noc.native.interrupts import uninterrupted
from noc.native.locks import open_lock
from noc.native.structs import pointer_to, reserve, size_of
from noc.noc import Noc
from noc.pump import Pump, assist, drive, open_pump
from noc.router import Stop
from shires.group import LegImage, ShireGroup
from shires.shire import LegTime, Shire
from shires.translate.program import Optimise

# A few milliseconds: long enough to be worth bringing a shire into the host's cache.
STEP_INSTRUCTIONS = 1 << 22
HALT_POLL_SECONDS = 0.1


class _Chip:
    def __init__(self, config: Config) -> None:
        self.noc, self.service = Noc(STEP_INSTRUCTIONS), MemoryService(config)
        self.shires = ShireGroup(config)
        self.noc.connect(SERVICE, self.service.link)
        self._memory = reserve(size_of(Pump))
        self.pump = Pump(pointer_to(self._memory))
        self.pump.router = self.noc.state
        open_lock(self.pump.lock)

    def assist(self, thread: int) -> None:
        """This is a method so that the chip outlives its helpers."""
        assist(self.pump, thread)


class LocalEngine:
    def __init__(self, config: Config, optimise: Optimise, threads: int | None = None) -> None:
        self._config, self._optimise = config, optimise
        count = min(threads or usable_cores(), NODES)
        self._threads = (1 << count) - 1  # a mask of those that step nodes; the caller is 0
        self._helpers = ThreadPoolExecutor(count, "etdist")
        self._launched = 0

    def begin(self, leg: Leg, store: Store, memory: Extents, leg_time: LegTime) -> None:
        self._halt()  # an abandoned run may not have stopped yet
        self._shortages = host_pool().state.shortages
        chip, self._launched = self._chip, leg.shire_mask
        self._store = store  # the helpers may outlast its owner
        image = LegImage(store.zeros, store.table_pointer, self._launched, leg_time)
        chip.service.begin(image.zeros, image.table, chip_start(leg, leg_time))
        for index in bits_of(self._launched & ~chip.shires.mask):
            chip.noc.connect(index, chip.shires.add(index).link)
        for job in leg.jobs:
            self._start_of(job, leg).begin(chip.shires, image)
        NocStart.of(leg).begin(chip.noc)
        self._open_pump()

    def advance(self, seconds: float) -> Progress:
        is_running = self._outlasts(seconds)
        self._require_memory()
        progress = Progress.of(self._chip.noc.state)
        return progress._replace(stop=Stop.NONE) if is_running else progress

    def request_stop(self, reason: Stop, team: int = 0) -> None:
        self._chip.noc.request_stop(reason, team)

    def abandon(self) -> None:
        self.request_stop(Stop.INTERRUPTED)

    def on_shires(self, mask: int, method: Callable[[Shire, *Ts], T], *arguments: *Ts) -> list[T]:
        return [
            method(each, *arguments) for each in self._chip.shires.within(mask & self._launched)
        ]

    def on_noc(self, method: Callable[[Noc, *Ts], T], *arguments: *Ts) -> T:
        return method(self._chip.noc, *arguments)

    def on_service(self, method: Callable[[MemoryService, *Ts], T], *arguments: *Ts) -> T:
        return method(self._chip.service, *arguments)

    def go_on(self, method: Callable[[Noc, *Ts], T], *arguments: *Ts) -> None:
        method(self._chip.noc, *arguments)
        self._open_pump()

    def finish(self) -> list[Extents]:
        return [self._chip.service.take_changes(), self._chip.shires.take_changes(self._launched)]

    def close(self) -> None:
        self.abandon()
        self._halt()
        with uninterrupted():
            self._helpers.shutdown()
        self._drop_chip()

    def _drop_chip(self) -> None:
        self._launched = 0
        vars(self).pop("_chip", None)

    @cached_property
    def _chip(self) -> _Chip:
        return _Chip(self._config)

    def _require_memory(self) -> None:
        """A run that lacks it is thrown away, and every later look at it fails too."""
        try:
            host_pool().require_no_shortage(self._shortages)
            require_room(HEADROOM // 4)
        except MemoryError:
            self._halt()
            self._drop_chip()
            self._shortages = -1
            host_pool().trim()
            raise

    def _start_of(self, job: Job, leg: Leg) -> ShireStart:
        return ShireStart.of(job, leg, self._optimise)

    def _open_pump(self) -> None:
        with uninterrupted():
            for thread in bits_of(open_pump(self._chip.pump, self._threads)):
                self._helpers.submit(self._chip.assist, thread)

    def _outlasts(self, seconds: float) -> bool:
        with uninterrupted():  # Ctrl-C would otherwise come up inside a translation
            return drive(self._chip.pump, int(seconds * SECOND))

    def _halt(self) -> None:
        while self._chip.pump.is_open:
            self._chip.noc.request_stop(Stop.INTERRUPTED)
            self._outlasts(HALT_POLL_SECONDS)
