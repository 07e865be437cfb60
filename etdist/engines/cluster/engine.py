"""The driver's side of a run on Ray. A warm launch makes no Ray call."""

from collections import OrderedDict
from collections.abc import Callable, Hashable
from contextlib import ExitStack
from typing import Any

import numpy as np
import ray

from etdist.engines import serving
from etdist.engines.base import Progress, T, Ts
from etdist.engines.cluster.actor_pool import POLL_SECONDS
from etdist.engines.cluster.crew import Crew, Wiring
from etdist.engines.cluster.images import HomeImage, Patch
from etdist.engines.ray_session import session
from etdist.engines.starts import NocStart, ShireStart, chip_start
from etdist.errors import ClusterError
from etdist.host.values import bits_of
from etdist.jobs.recording import Leg
from memsys.service import MemoryService
from memsys.storage.pool import host_pool
from memsys.storage.store import Extents, Store
from noc import router
from noc.config import Config
from noc.mailboxes import NOC, Topic
from noc.messages import SERVICE
from noc.native.address_space import out_of_memory
from noc.native.containers import ByteBuffer, contents, release
from noc.native.interrupts import uninterrupted
from noc.native.structs import Words, pointer_to
from noc.noc import Noc
from noc.router import Stop
from shires.group import plain_launch
from shires.shire import LegTime, Shire
from shires.translate.program import Optimise

# A patch of this size goes through Ray's object store, and not ahead of the NoC's batches.
LARGE_BYTES = 4 << 20


class _Slots:
    """Which shires have which program in which slot. The one unused for longest makes room."""

    def __init__(self) -> None:
        self._programs = OrderedDict[Hashable, tuple[int, int]]()

    def take(self, program: Hashable, shires: int) -> tuple[int, int]:
        """Its slot, and those of the shires that have yet to be given it."""
        if program in self._programs:
            slot, have = self._programs.pop(program)
        elif len(self._programs) < serving.SLOTS:
            slot, have = len(self._programs), 0
        else:
            slot, have = self._programs.popitem(last=False)[1][0], 0
        self._programs[program] = slot, have | shires
        return slot, shires & ~have


class RayEngine:
    def __init__(self, config: Config, optimise: Optimise, address: str | None) -> None:
        self._config, self._optimise = config, optimise
        self._session = ExitStack()
        self._session.enter_context(session(address))
        self._crew, self._image = Crew(config), HomeImage(config.dram_bytes)
        self._pool = self._crew.pool
        self._wiring: Wiring | None = None
        self._slots, self._launched = _Slots(), 0
        self._is_settled = False  # the last leg was finished, so every mailbox is at rest

    def begin(self, leg: Leg, store: Store, memory: Extents, leg_time: LegTime) -> None:
        self._launched = leg.shire_mask
        is_sound = self._is_settled and not self._wired.mail.board.is_closed
        self._is_settled = False
        if not is_sound or self._launched & ~self._wired.shires:
            self._wire()
        self._pool.expect_answers()
        for patch in self._image.update(memory, gives_patches=bool(self._wired.relays)):
            self._send(patch)
        mail, called = self._wired.mail, 1 << NOC | 1 << SERVICE
        mail.call(1 << NOC, "begin", NocStart.of(leg))
        mail.call(1 << SERVICE, "begin", self._image.nbytes, chip_start(leg, leg_time))
        for job in leg.jobs:
            called |= self._start(ShireStart.of(job, leg, self._optimise), leg_time)
        self._results(called)
        mail.ask(1 << NOC, Topic.ROUTE)

    def advance(self, seconds: float) -> Progress:
        has_stopped = self._has_answers(seconds)
        progress = Progress.of(self._wired.router)
        return progress if has_stopped else progress._replace(stop=Stop.NONE)

    def request_stop(self, reason: Stop, team: int = 0) -> None:
        router.request_stop(self._wired.router, reason, team)

    def abandon(self) -> None:
        if wiring := self._wiring:
            router.request_stop(wiring.router, Stop.INTERRUPTED, 0)

    def on_shires(self, mask: int, method: Callable[[Shire, *Ts], T], *arguments: *Ts) -> list[T]:
        return self._call(mask & self._launched, "call", method, *arguments)

    def on_noc(self, method: Callable[[Noc, *Ts], T], *arguments: *Ts) -> T:
        result: T = self._call(1 << NOC, "call", method, *arguments)[0]
        return result

    def on_service(self, method: Callable[[MemoryService, *Ts], T], *arguments: *Ts) -> T:
        result: T = self._call(1 << SERVICE, "call", method, *arguments)[0]
        return result

    def go_on(self, method: Callable[[Noc, *Ts], T], *arguments: *Ts) -> None:
        self.on_noc(method, *arguments)
        self._wired.mail.ask(1 << NOC, Topic.ROUTE)

    def finish(self) -> list[Extents]:
        mail, homes, changes = self._wired.mail, self._launched | 1 << SERVICE, []
        shortages = host_pool().state.shortages
        while homes:
            mail.ask(homes, Topic.CHANGES)
            self._await_answers()
            with uninterrupted():
                pairs = ByteBuffer.of(data=0, used=0, capacity=0)
                homes = serving.take_parcels(mail.room, homes, host_pool().state, pairs)
                if pairs.used:
                    changes.append(Extents(*contents(pairs).view(np.int64).reshape(-1, 2).T.copy()))
                release(pairs)
            if homes == serving.OUT_OF_MEMORY:
                raise out_of_memory()
            host_pool().require_no_shortage(shortages)
        self._is_settled = True
        return changes

    def close(self) -> None:
        with self._session:
            self._unwire()
            self._image = HomeImage(self._config.dram_bytes)
            self._crew.dismiss()

    @property
    def _wired(self) -> Wiring:
        if not self._wiring:
            raise ClusterError("the launch has lost its actors")
        return self._wiring

    def _unwire(self) -> None:
        wiring, self._wiring = self._wiring, None
        if wiring:
            wiring.mail.close()

    def _wire(self) -> None:
        """What a dead actor or an abandoned run has left in the old mailboxes goes with them."""
        self._unwire()
        if not self._image.is_whole:
            self._image = HomeImage(self._config.dram_bytes)
        self._slots = _Slots()
        self._wiring = self._crew.assemble(self._launched, self._image)

    def _send(self, patch: Patch) -> None:
        if patch.data.nbytes < LARGE_BYTES:
            self._call(1 << NOC, "forward", patch)
        else:
            reference = ray.put(patch)
            self._pool.wait([relay.hold.remote(reference) for relay in self._wired.relays])
            self._call(1 << NOC, "forward", None)

    def _start(self, start: ShireStart, time: LegTime) -> int:
        """Start a job's shires, and give those that need Python for it, and so will answer."""
        mail, shires, slot, called = self._wired.mail, start.entry.shire_mask, serving.RESUME, 0
        if not start.resumes:
            program = start.code, start.timed_chip, start.guarded, bool(start.watch)
            slot, called = self._slots.take(program, shires)
        if start.watch or start.schedule.is_timed or start.schedule.windows:
            called = shires
        if called:
            mail.call(called, "begin", slot, start, self._image.nbytes, self._launched, time)
        launch = plain_launch(start.entry, start.schedule, time)
        around = self._launched, self._image.nbytes, Words(pointer_to(start.edges))
        serving.put_starts(mail.room, shires & ~called, slot, launch, *around, len(start.edges))
        return called

    def _call(self, boxes: int, method: str, *arguments: Any) -> list[Any]:
        self._await_answers()  # Ctrl-C may have ended the wait for the last ones
        self._wired.mail.call(boxes, method, *arguments)
        return self._results(boxes)

    def _results(self, boxes: int) -> list[Any]:
        self._await_answers()
        return [self._wired.mail.result(box) for box in bits_of(boxes)]

    def _await_answers(self) -> None:
        while not self._has_answers(POLL_SECONDS):
            pass

    def _has_answers(self, seconds: float) -> bool:
        mail = self._wired.mail
        if mail.has_answers(seconds):
            return True
        if mail.board.is_closed:
            raise self._pool.loss("the connection to a node broke")
        self._pool.watch()
        return False
