"""The driver's side of a run on Ray."""

import time
from collections.abc import Sequence
from contextlib import ExitStack
from typing import Any

import ray

from etdist.engines.base import EVERY_SHIRE, Progress
from etdist.engines.cluster import actors, nodes
from etdist.engines.cluster.crew import START_SECONDS, ActorPool
from etdist.engines.cluster.images import Publisher
from etdist.engines.cluster.placement import place
from etdist.engines.cluster.translations import Translator
from etdist.engines.ray_session import session
from etdist.engines.setup import NocSetup, ShireSetup, Stage
from etdist.errors import ClusterError
from memsys.storage.store import Extents, Store
from noc.config import Config
from noc.mesh import Mesh
from noc.messages import SERVICE
from noc.router import Stop
from shires.translate.program import Optimise

THE_NOC, THE_SERVICE = "the NoC", "the memory service"


class RayEngine:
    def __init__(self, config: Config, optimise: Optimise, address: str | None) -> None:
        self._config, self._optimise = config, optimise
        self._session = ExitStack()
        self._session.enter_context(session(address))
        self._crew, self._publisher = ActorPool(), Publisher()
        self._cpu_kinds: dict[str, str] = {}  # by node
        self._runtimes: dict[str, Any] = {}  # references, by node
        self._shires: dict[int, Any] = {}
        self._launch = 0

    def begin(self, stage: Stage, store: Store) -> None:
        crew, indices = self._crew, [index for job in stage.jobs for index in job.shires]
        crew.require_head()
        self._start_actors(indices)
        self._launch += 1
        self._shires = {index: crew[_name(index)] for index in indices}
        image = ray.put(self._publisher.publish(stage.memory))
        stepped = {**self._shires, SERVICE: crew[THE_SERVICE]}
        calls = [
            crew[THE_NOC].begin.remote(self._launch, NocSetup.of(stage), stepped),
            crew[THE_SERVICE].begin.remote(self._launch, image, stage.leader.timed_start),
        ]
        for job in stage.jobs:
            setup = ray.put(ShireSetup.of(job, self._optimise)) if stage.starts(job) else None
            for name in map(_name, job.shires):
                translator = crew[self._translator_for(crew.node_of(name))]
                begin = crew[name].begin
                calls.append(begin.remote(self._launch, setup, image, stage.launched, translator))
        crew.wait(calls)

    def advance(self, seconds: float) -> Progress:
        progress: Progress = self._crew.wait([self._crew[THE_NOC].advance.remote(seconds)])[0]
        return progress

    def request_stop(self, reason: Stop, team: int = 0) -> None:
        self.ask_noc("request_stop", reason, team)

    def abandon(self) -> None:
        """The NoC hands out steps only during `advance`."""

    def ask(self, method: str, *arguments: Any, shires: int = EVERY_SHIRE) -> list[Any]:
        asked = (shire for index, shire in self._shires.items() if shires >> index & 1)
        return self._crew.wait([shire.ask.remote(method, *arguments) for shire in asked])

    def ask_noc(self, method: str, *arguments: Any) -> Any:
        return self._crew.wait([self._crew[THE_NOC].ask.remote(method, *arguments)])[0]

    def ask_service(self, method: str, *arguments: Any) -> Any:
        return self._crew.wait([self._crew[THE_SERVICE].ask.remote(method, *arguments)])[0]

    def go_on(self, method: str, *arguments: Any) -> None:
        self.ask_noc(method, *arguments)

    def finish(self) -> list[Extents]:
        homes = self._crew[THE_SERVICE], *self._shires.values()
        calls = [home.finish.remote() for home in homes]
        return [parcel.unpack() for parcel in self._crew.wait(calls)]

    def close(self) -> None:
        with self._session:
            self._publisher, self._shires, self._runtimes = Publisher(), {}, {}
            self._crew.dismiss()

    def _start_actors(self, shires: Sequence[int]) -> None:
        """Those that this launch needs and that were never started, or are lost."""
        crew, config = self._crew, self._config
        places = self._place([index for index in shires if _name(index) not in crew])
        self._prepare({crew.home, *places.values()})
        at_home = self._runtimes[crew.home]

        # Beside the driver, so that losing any other node costs only a restart.
        if THE_NOC not in crew:
            crew.start(THE_NOC, crew.home, actors.Noc, at_home)
        if THE_SERVICE not in crew:
            crew.start(THE_SERVICE, crew.home, actors.MemoryService, at_home, config, is_vital=True)
        for index, node in places.items():
            crew.start(_name(index), node, actors.Shire, self._runtimes[node], config, index)
        for node in (crew.node_of(_name(index)) for index in shires):
            if self._translator_for(node) not in crew:
                crew.start(self._translator_for(node), node, Translator, self._runtimes[node])
        self._show_waiting("starting actors", crew.greet_newcomers())

    def _place(self, shires: Sequence[int]) -> dict[int, str]:
        if not shires:
            return {}
        crew, everyone = self._crew, map(_name, range(self._config.shires))
        placed = [crew.node_of(name) for name in everyone if name in crew]
        return place(shires, Mesh(self._config.timing["mesh"]), nodes.free_cpus(crew), placed)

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

            return self._crew.wait(calls, update)

    def _translator_for(self, node: str) -> str:
        return f"the translator for {self._cpu_kinds[node]}"


def _name(shire: int) -> str:
    return f"shire {shire}"
