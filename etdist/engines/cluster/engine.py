"""The driver's side of a run on Ray."""

from contextlib import ExitStack
from typing import Any

from configs import Config
from etdist.engines.base import Progress
from etdist.engines.cluster.images import Publisher
from etdist.engines.ray_session import session
from etdist.engines.setup import NocSetup, ShireSetup
from etdist.errors import ClusterError
from etdist.job import Job
from memsys.store import Extents, Store
from noc.messages import SERVICE
from noc.router import Stop
from shires.translate.program import Optimise


class RayEngine:
    def __init__(self, config: Config, optimise: Optimise, address: str | None) -> None:
        self._config, self._optimise = config, optimise
        self._undo = ExitStack()
        self._ray = self._undo.enter_context(session(address))
        self._publisher = Publisher(self._ray)
        self._noc: Any = None
        self._actors: dict[int, Any] = {}
        self._launched: list[Any] = []
        self._launch = 0

    def begin(self, job: Job, store: Store) -> None:
        from etdist.engines.cluster import actors

        self._noc = self._noc or self._start(actors.Noc)
        if SERVICE not in self._actors:
            self._actors[SERVICE] = self._start(actors.MemoryService, self._config)
        for index in job.shires:
            if index not in self._actors:
                self._actors[index] = self._start(actors.Shire, self._config, index)
        self._launch += 1
        self._launched = [self._actors[index] for index in job.shires]
        image = self._ray.put(self._publisher.publish(job.memory))
        setup = self._ray.put(ShireSetup.of(job, self._optimise))
        nodes = {node: self._actors[node] for node in [*job.shires, SERVICE]}
        self._get(
            *(shire.begin.remote(self._launch, setup, image) for shire in self._launched),
            self._actors[SERVICE].begin.remote(self._launch, image, job.timed_start),
            self._noc.begin.remote(self._launch, NocSetup.of(job), nodes),
        )

    def advance(self, seconds: float) -> Progress:
        progress: Progress = self._get(self._noc.advance.remote(seconds))[0]
        return progress

    def request_stop(self, reason: Stop) -> None:
        self.ask_noc("request_stop", reason)

    def ask(self, method: str, *arguments: Any) -> list[Any]:
        return self._get(*(shire.ask.remote(method, *arguments) for shire in self._launched))

    def ask_noc(self, method: str, *arguments: Any) -> Any:
        return self._get(self._noc.ask.remote(method, *arguments))[0]

    def ask_service(self, method: str, *arguments: Any) -> Any:
        return self._get(self._actors[SERVICE].ask.remote(method, *arguments))[0]

    def abort(self) -> None:
        self.ask_noc("abort")

    def finish(self) -> list[Extents]:
        homes = [self._actors[SERVICE], *self._launched]
        return [parcel.unpack() for parcel in self._get(*(home.finish.remote() for home in homes))]

    def close(self) -> None:
        with self._undo:
            for actor in filter(None, [self._noc, *self._actors.values()]):
                self._ray.kill(actor)
            self._publisher = Publisher(self._ray)
            self._noc, self._actors, self._launched = None, {}, []

    def _start(self, kind: type, *arguments: Any) -> Any:
        return self._ray.remote(num_cpus=0)(kind).remote(*arguments)

    def _get(self, *references: Any) -> list[Any]:
        try:
            return list(self._ray.get(list(references)))
        except self._ray.exceptions.RayError as error:
            raise ClusterError(str(error)) from error
