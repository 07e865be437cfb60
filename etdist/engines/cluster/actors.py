"""The parts of the chip, each in a process of its own."""

import time
from collections.abc import Callable, Mapping
from typing import Any

import ray

import memsys.service
import noc.noc
import shires.group
import shires.shire
from etdist.engines import runtime
from etdist.engines.base import Progress
from etdist.engines.cluster.actor_pool import Actor
from etdist.engines.cluster.images import Image, Mapper, Parcel
from etdist.engines.cluster.translations import SharedCache
from etdist.engines.starts import NocStart, ShireStart
from memsys.storage.pool import host_pool
from memsys.timing.chip import ChipStart
from noc import batches
from noc.config import Config
from noc.messages import NODES, Link
from noc.native.structs import pointer_to, reserve, size_of
from noc.router import Stop
from noc.schedules import OVER

# Tens of milliseconds, beside which a Ray call costs little.
STEP_INSTRUCTIONS = 1 << 26


class _Node(Actor):
    """What the NoC steps."""

    def __init__(self, config: Config, part: Any) -> None:
        self._part, self._mapper = part, Mapper(config.dram_bytes)
        self._launch = self._shortages = 0

    def step(self, launch: int, inbox: bytes) -> bytes | None:
        # A step of an abandoned launch may still be on its way.
        return batches.step(self._part.link, inbox) if launch == self._launch else None

    def call(self, method: Callable[..., Any], *arguments: Any) -> Any:
        return method(self._part, *arguments)

    def finish(self) -> Parcel:
        earlier, self._shortages = self._shortages, host_pool().state.shortages
        host_pool().require_no_shortage(earlier)
        return Parcel.of(self._take_changes())

    def _take_changes(self) -> Any:
        return self._part.take_changes()


class ShireActor(_Node):
    def __init__(self, compiled: runtime.Compiled, config: Config, index: int) -> None:
        runtime.load(compiled)
        self._group = shires.group.ShireGroup(config)
        super().__init__(config, self._group.add(index))
        self._cache = SharedCache()

    def begin(
        self,
        launch: int,
        start: ShireStart,
        image: Image,
        launched: int,
        leg_time: shires.shire.LegTime,
        translator: Any,
    ) -> None:
        self._launch, self._cache.translator = launch, translator
        around = shires.group.LegImage(*self._mapper.map(image), launched, leg_time)
        start.begin(self._group, around, self._cache)

    def _take_changes(self) -> Any:
        return self._group.take_changes(self._group.mask)


class MemoryServiceActor(_Node):
    def __init__(self, compiled: runtime.Compiled, config: Config) -> None:
        runtime.load(compiled)
        super().__init__(config, memsys.service.MemoryService(config))

    def begin(self, launch: int, image: Image, timed: ChipStart | None) -> None:
        self._launch = launch
        self._part.begin(*self._mapper.map(image), timed)


class NocActor(Actor):
    """Routes between mirrors of the nodes' links, and has the nodes take their steps."""

    def __init__(self, compiled: runtime.Compiled) -> None:
        runtime.load(compiled)
        self._noc = noc.noc.Noc(STEP_INSTRUCTIONS)
        self._memory = reserve(NODES * size_of(Link))
        self._links = [Link(pointer_to(self._memory) + n * size_of(Link)) for n in range(NODES)]
        for node, link in enumerate(self._links):
            self._noc.connect(node, link)

    def begin(self, launch: int, start: NocStart, nodes: Mapping[int, Any]) -> None:
        self._launch, self._nodes = launch, nodes
        self._running: dict[Any, int] = {}
        start.begin(self._noc)

    def advance(self, seconds: float) -> Progress:
        began = time.process_time_ns()  # Ray's own threads count too
        progress = self._route(time.monotonic() + seconds)
        self._noc.state.nanoseconds += time.process_time_ns() - began
        return progress

    def call(self, method: Callable[..., Any], *arguments: Any) -> Any:
        return method(self._noc, *arguments)

    def _route(self, deadline: float) -> Progress:
        while self._start_steps() != OVER:
            left = deadline - time.monotonic()
            ended = left > 0 and ray.wait(list(self._running), timeout=left)[0]
            if not ended:
                return Progress.of(self._noc.state)._replace(stop=Stop.NONE)
            node = self._running.pop(ended[0])
            batches.put_outbox(self._links[node], ray.get(ended[0]))
            self._noc.end_step(node)
        return Progress.of(self._noc.state)

    def _start_steps(self) -> int:
        while (node := self._noc.next_step()) >= 0:
            inbox = batches.take_inbox(self._links[node])
            self._running[self._nodes[node].step.remote(self._launch, inbox)] = node
        return node
