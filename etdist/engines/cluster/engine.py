"""The driver's side of a run on Ray."""

import time
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from typing import Any

import ray

from etdist.engines.base import Progress, T, Ts
from etdist.engines.cluster import actors, nodes
from etdist.engines.cluster.actor_pool import START_SECONDS, ActorPool
from etdist.engines.cluster.images import Publisher
from etdist.engines.cluster.placement import place
from etdist.engines.cluster.translations import Translator
from etdist.engines.ray_session import session
from etdist.engines.starts import NocStart, ShireStart, chip_start
from etdist.errors import ClusterError
from etdist.jobs.recording import Leg
from memsys.service import MemoryService
from memsys.storage.store import Extents, Store
from noc.config import Config
from noc.mesh import Mesh
from noc.messages import SERVICE
from noc.noc import Noc
from noc.router import Stop
from shires.shire import LegTime, Shire
from shires.translate.program import Optimise

THE_NOC, THE_SERVICE = "the NoC", "the memory service"


class RayEngine:
    def __init__(self, config: Config, optimise: Optimise, address: str | None) -> None:
        self._config, self._optimise = config, optimise
        self._session = ExitStack()
        self._session.enter_context(session(address))
        self._pool, self._publisher = ActorPool(), Publisher()
        self._cpu_kinds: dict[str, str] = {}  # by node
        self._runtimes: dict[str, Any] = {}  # references, by node
        self._shires: dict[int, Any] = {}
        self._launch = 0

    def begin(self, leg: Leg, store: Store, memory: Extents, leg_time: LegTime) -> None:
        pool, indices = self._pool, [index for job in leg.jobs for index in job.shires]
        pool.require_head()
        self._start_actors(indices)
        self._launch += 1
        self._shires = {index: pool[_name(index)] for index in indices}
        image = ray.put(self._publisher.publish(memory))
        stepped = {**self._shires, SERVICE: pool[THE_SERVICE]}
        calls = [
            pool[THE_NOC].begin.remote(self._launch, NocStart.of(leg), stepped),
            pool[THE_SERVICE].begin.remote(self._launch, image, chip_start(leg, leg_time)),
        ]
        for job in leg.jobs:
            start = ray.put(ShireStart.of(job, leg, self._optimise))
            for name in map(_name, job.shires):
                translator = pool[self._translator_for(pool.node_of(name))]
                arguments = self._launch, start, image, leg.shire_mask, leg_time, translator
                calls.append(pool[name].begin.remote(*arguments))
        pool.wait(calls)

    def advance(self, seconds: float) -> Progress:
        progress: Progress = self._pool.wait([self._pool[THE_NOC].advance.remote(seconds)])[0]
        return progress

    def request_stop(self, reason: Stop, team: int = 0) -> None:
        self.on_noc(Noc.request_stop, reason, team)

    def abandon(self) -> None:
        """The NoC hands out steps only during `advance`."""

    def on_shires(self, mask: int, method: Callable[[Shire, *Ts], T], *arguments: *Ts) -> list[T]:
        asked = (shire for index, shire in self._shires.items() if mask >> index & 1)
        return self._pool.wait([shire.call.remote(method, *arguments) for shire in asked])

    def on_noc(self, method: Callable[[Noc, *Ts], T], *arguments: *Ts) -> T:
        result: T = self._pool.wait([self._pool[THE_NOC].call.remote(method, *arguments)])[0]
        return result

    def on_service(self, method: Callable[[MemoryService, *Ts], T], *arguments: *Ts) -> T:
        result: T = self._pool.wait([self._pool[THE_SERVICE].call.remote(method, *arguments)])[0]
        return result

    def go_on(self, method: Callable[[Noc, *Ts], T], *arguments: *Ts) -> None:
        self.on_noc(method, *arguments)

    def finish(self) -> list[Extents]:
        homes = self._pool[THE_SERVICE], *self._shires.values()
        calls = [home.finish.remote() for home in homes]
        return [parcel.unpack() for parcel in self._pool.wait(calls)]

    def close(self) -> None:
        with self._session:
            self._publisher, self._shires, self._runtimes = Publisher(), {}, {}
            self._pool.dismiss()

    def _start_actors(self, shires: Sequence[int]) -> None:
        """Those that this launch needs and that were never started, or are lost."""
        pool, config = self._pool, self._config
        places = self._place([index for index in shires if _name(index) not in pool])
        self._prepare({pool.home, *places.values()})
        at_home = self._runtimes[pool.home]

        # Beside the driver, so that losing any other node costs only a restart.
        if THE_NOC not in pool:
            pool.start(THE_NOC, pool.home, actors.NocActor, at_home)
        if THE_SERVICE not in pool:
            pool.start(
                THE_SERVICE, pool.home, actors.MemoryServiceActor, at_home, config, is_vital=True
            )
        for index, node in places.items():
            pool.start(_name(index), node, actors.ShireActor, self._runtimes[node], config, index)
        for node in (pool.node_of(_name(index)) for index in shires):
            if self._translator_for(node) not in pool:
                pool.start(self._translator_for(node), node, Translator, self._runtimes[node])
        self._show_waiting("starting actors", pool.greet_newcomers())

    def _place(self, shires: Sequence[int]) -> dict[int, str]:
        if not shires:
            return {}
        pool, everyone = self._pool, map(_name, range(self._config.shires))
        placed = [pool.node_of(name) for name in everyone if name in pool]
        return place(shires, Mesh(self._config.timing["mesh"]), nodes.free_cpus(pool), placed)

    def _prepare(self, wanted: set[str]) -> None:
        visits = nodes.visit(wanted - self._cpu_kinds.keys())
        results = self._show_waiting("preparing nodes", list(visits.values()))
        for node, found in zip(visits, results, strict=True):
            self._cpu_kinds[node], compiled = nodes.runtime_of(node, found)
            self._runtimes[node] = ray.put(compiled)

    def _show_waiting(self, what: str, calls: list[Any]) -> list[Any]:
        if not calls:
            return []
        from rich.console import Console  # every actor imports this module

        deadline = time.monotonic() + 2 * START_SECONDS
        with Console(stderr=True).status(what) as status:

            def update() -> None:
                if time.monotonic() > deadline:
                    raise ClusterError(f"gave up {what}: some node cannot be reached")
                done, _ = ray.wait(calls, num_returns=len(calls), timeout=0)
                status.update(f"{what}: {len(done)} of {len(calls)}")

            return self._pool.wait(calls, update)

    def _translator_for(self, node: str) -> str:
        return f"the translator for {self._cpu_kinds[node]}"


def _name(shire: int) -> str:
    return f"shire {shire}"
