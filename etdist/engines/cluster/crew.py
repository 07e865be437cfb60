"""Starts the actors that a Device needs, and attaches them to their machines' boards."""

import time
import weakref
from collections import defaultdict
from typing import Any, NamedTuple

import ray

from etdist.engines.cluster import actors, nodes
from etdist.engines.cluster.actor_pool import START_SECONDS, ActorPool
from etdist.engines.cluster.images import HomeImage
from etdist.engines.cluster.mail import Mail
from etdist.engines.cluster.placement import place
from etdist.engines.cluster.translations import Translator
from etdist.errors import ClusterError
from etdist.host.values import bits_of
from noc.config import Config
from noc.mesh import Mesh
from noc.native.sharing import SharedMemory
from noc.router import Router

THE_NOC, THE_SERVICE = "the NoC", "the memory service"

# Actors reserve no CPUs, so Ray does not know how this program's other cards load the nodes.
_crews: "weakref.WeakSet[Crew]" = weakref.WeakSet()


class Wiring(NamedTuple):
    """The driver's ends. They serve until something is lost, and are never repaired."""

    mail: Mail
    shires: int  # a mask
    relays: list[Any]
    router: Router
    router_memory: SharedMemory


class Crew:
    def __init__(self, config: Config) -> None:
        self._config, self.pool = config, ActorPool()
        self._cpu_kinds: dict[str, str] = {}  # by node
        self._runtimes: dict[str, Any] = {}  # references, by node
        _crews.add(self)

    def assemble(self, shires: int, image: HomeImage) -> Wiring:
        """Wire these shires, and all others that there are. Each keeps its state."""
        self.pool.require_head()
        self._start_actors(shires)
        try:
            return self._attach(image)
        except PermissionError as error:
            raise ClusterError(
                f"the actors cannot open this program's memory ({error}); "
                "run it as the user who started Ray on this node"
            ) from error
        except OSError as error:
            raise self.pool.loss(f"the actors cannot meet ({error})") from error

    def dismiss(self) -> None:
        self._runtimes = {}
        self.pool.dismiss()

    def _places(self) -> dict[int, str]:
        pool, everyone = self.pool, range(self._config.shires)
        return {index: pool.node_of(_name(index)) for index in everyone if _name(index) in pool}

    def _start_actors(self, shires: int) -> None:
        """Those that were never started, or are lost."""
        pool, config = self.pool, self._config
        places = self._place([index for index in bits_of(shires) if _name(index) not in pool])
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
        for node in set(self._places().values()):
            if self._translator_for(node) not in pool:
                pool.start(self._translator_for(node), node, Translator, self._runtimes[node])
            if node != pool.home and _relay(node) not in pool:
                pool.start(_relay(node), node, actors.RelayActor, self._runtimes[node], config)
        self._show_waiting("starting actors", pool.greet_newcomers())

    def _attach(self, image: HomeImage) -> Wiring:
        pool, places, mail = self.pool, self._places(), Mail()
        far = defaultdict[str, int](int)
        for index, node in places.items():
            if node != pool.home:
                far[node] |= 1 << index
        relays = [pool[_relay(node)] for node in far]
        calls = [
            relay.attach.remote(shires, nodes.address_of(node), image.version)
            for relay, (node, shires) in zip(relays, far.items(), strict=True)
        ]
        shared, doors, stale = {pool.home: (mail.name, image.name)}, [], []
        for node, (board, own_image, door, is_stale) in zip(far, pool.wait(calls), strict=True):
            shared[node] = board, own_image
            doors.append(door)
            stale += [pool[_relay(node)]] * is_stale
        for patch in map(ray.put, image.patches_from_nothing()) if stale else ():
            pool.wait([relay.apply.remote(patch) for relay in stale])

        calls = [
            pool[THE_NOC].attach.remote(mail.name, doors),
            pool[THE_SERVICE].attach.remote(*shared[pool.home]),
            *(
                pool[_name(index)].attach.remote(*shared[node], pool[self._translator_for(node)])
                for index, node in places.items()
            ),
        ]
        memory = SharedMemory(1, pool.wait(calls)[0])
        shires = sum(1 << index for index in places)
        return Wiring(mail, shires, relays, Router(memory.windows[0].start), memory)

    def _place(self, shires: list[int]) -> dict[int, str]:
        if not shires:
            return {}
        placed = [node for crew in list(_crews) for node in crew._places().values()]
        mesh = Mesh(self._config.timing["mesh"])
        return place(shires, mesh, nodes.free_cpus(self.pool), placed)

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

            return self.pool.wait(calls, update)

    def _translator_for(self, node: str) -> str:
        return f"the translator for {self._cpu_kinds[node]}"


def _name(shire: int) -> str:
    return f"shire {shire}"


def _relay(node: str) -> str:
    return f"the relay of node {node[:8]}"
