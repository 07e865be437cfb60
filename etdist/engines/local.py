"""The shires in this process, stepped by one thread for each core."""

from collections.abc import Callable
from concurrent import futures
from functools import cached_property

from etdist.engines.base import ALL_SHIRES, Progress, T, Ts
from etdist.engines.starts import NocStart, ShireStart, chip_start
from etdist.host.cores import usable_cores
from etdist.jobs.job import Job
from etdist.jobs.recording import Leg
from memsys.service import MemoryService
from memsys.storage.pool import host_pool
from memsys.storage.store import Extents, Store
from noc.config import Config
from noc.messages import SERVICE
from noc.native.address_space import HEADROOM, require_room
from noc.native.interrupts import uninterrupted
from noc.native.structs import pointer_to
from noc.noc import Noc
from noc.router import Stop
from shires.shire import LegImage, LegTime, Shire
from shires.translate.program import Optimise

# A few milliseconds: long enough to be worth bringing a shire into the host's cache.
STEP_INSTRUCTIONS = 1 << 22
HALT_POLL_SECONDS = 0.1


class LocalEngine:
    def __init__(self, config: Config, optimise: Optimise, threads: int | None = None) -> None:
        self._config, self._optimise = config, optimise
        self._threads = threads or usable_cores()
        self._workers = futures.ThreadPoolExecutor(self._threads, "etdist")
        self._shires: dict[int, Shire] = {}
        self._launched: dict[int, Shire] = {}
        self._pumps: list[futures.Future[None]] = []

    def begin(self, leg: Leg, store: Store, memory: Extents, leg_time: LegTime) -> None:
        self._halt()  # an abandoned run may not have stopped yet
        self._shortages = host_pool().state.shortages
        self._store = store  # the pumps may outlast its owner
        image = LegImage(store.zeros, pointer_to(store.table), leg.shire_mask, leg_time)
        self._service.begin(image.zeros, image.table, chip_start(leg, leg_time))
        self._launched = {}
        for job in leg.jobs:
            start = self._start_of(job, leg)
            for index in job.shires:
                if index not in self._shires:
                    self._shires[index] = Shire(self._config, index)
                self._launched[index] = self._shires[index]
                start.begin(self._shires[index], image)
        links = {index: shire.link for index, shire in self._launched.items()}
        NocStart.of(leg).begin(self._noc, {SERVICE: self._service.link, **links})
        self._pump()

    def advance(self, seconds: float) -> Progress:
        is_running = self._outlasts(seconds)
        self._require_memory()
        progress = Progress.of(self._noc)
        return progress._replace(stop=Stop.NONE) if is_running else progress

    def request_stop(self, reason: Stop, team: int = 0) -> None:
        self._noc.request_stop(reason, team)

    def abandon(self) -> None:
        self.request_stop(Stop.INTERRUPTED)

    def on_shires(self, mask: int, method: Callable[[Shire, *Ts], T], *arguments: *Ts) -> list[T]:
        asked = (shire for index, shire in self._launched.items() if mask >> index & 1)
        return [method(shire, *arguments) for shire in asked]

    def on_noc(self, method: Callable[[Noc, *Ts], T], *arguments: *Ts) -> T:
        return method(self._noc, *arguments)

    def on_service(self, method: Callable[[MemoryService, *Ts], T], *arguments: *Ts) -> T:
        return method(self._service, *arguments)

    def go_on(self, method: Callable[[Noc, *Ts], T], *arguments: *Ts) -> None:
        method(self._noc, *arguments)
        self._pump()

    def finish(self) -> list[Extents]:
        return [self._service.take_changes(), *self.on_shires(ALL_SHIRES, Shire.take_changes)]

    def close(self) -> None:
        self.abandon()
        self._halt()
        with uninterrupted():
            self._workers.shutdown()
        self._drop_chip()

    def _drop_chip(self) -> None:
        self._shires, self._launched = {}, {}
        vars(self).pop("_noc", None)
        vars(self).pop("_service", None)

    @cached_property
    def _noc(self) -> Noc:
        return Noc(STEP_INSTRUCTIONS)

    @cached_property
    def _service(self) -> MemoryService:
        return MemoryService(self._config)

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

    def _pump(self) -> None:
        count = min(self._threads, len(self._launched) + 1)
        with uninterrupted():
            self._pumps = [self._workers.submit(self._noc.pump, n, count) for n in range(count)]

    def _outlasts(self, seconds: float) -> bool:
        with uninterrupted():
            return bool(futures.wait(self._pumps, seconds).not_done)

    def _halt(self) -> None:
        self._noc.request_stop(Stop.INTERRUPTED)
        while self._outlasts(HALT_POLL_SECONDS):
            pass
