"""The nodes of the cluster: which have room, and whether they run this etdist."""

import functools
import hashlib
import importlib.metadata
from collections.abc import Callable, Iterable
from typing import Any

import ray

from etdist import engines
from etdist.engines import runtime
from etdist.engines.cluster.actor_pool import ActorPool, on_node
from etdist.errors import ClusterError
from noc.native import jit


@functools.cache
def version() -> str:
    build = runtime.digest_with(engines)[:8]
    return f"etdist {importlib.metadata.version('etdist')} (build {build})"


def load_runtime(offered: runtime.Compiled) -> tuple[str, runtime.Compiled]:
    """The kind of CPU that it was compiled for, and the code for this node's actors."""
    kind = f"{jit.host()[1]} ({hashlib.sha256(repr(jit.host()).encode()).hexdigest()[:8]})"
    return kind, runtime.load(offered)


def free_cpus(pool: ActorPool) -> dict[str, float]:
    """Count each node's free CPUs. If all are busy, they share the load by their size."""
    state: Any = ray._private.state
    nodes = [node for node in _nodes() if node["Alive"]]
    alive = {node["NodeID"] for node in nodes} - pool.shunned
    totals = {node["NodeID"]: node["Resources"] for node in nodes}
    for resources in state.available_resources_per_node(), totals:
        by_node = sorted(resources.items())
        if cpus := {node: has["CPU"] for node, has in by_node if node in alive and has.get("CPU")}:
            return cpus
    raise ClusterError("no node of the Ray cluster that answers has a CPU")


def visit(nodes: Iterable[str]) -> dict[str, Any]:
    """Have each node compile the runtime. The calls' results are for `runtime_of`."""
    task: Any = ray.remote(_visitor())
    ours = version(), runtime.load()
    return {node: task.options(max_retries=0, **on_node(node)).remote(*ours) for node in nodes}


def runtime_of(node: str, found: tuple[str, Any]) -> Any:
    """What `load_runtime` gave there."""
    theirs, loaded = found
    if theirs != version():
        raise ClusterError(
            f"the node at {address_of(node)} has {theirs}, but this program has {version()}; "
            "install the same on every node"
        )
    return loaded


def address_of(node: str) -> str:
    return str(next(each["NodeManagerAddress"] for each in _nodes() if each["NodeID"] == node))


def _nodes() -> list[dict[str, Any]]:
    return list(ray.nodes())  # type: ignore[no-untyped-call]


def _visitor() -> Callable[[str, Any], tuple[str, Any]]:
    # A nested function travels as code, so it runs on a node with any etdist, or with none.
    def prepare(expected: str, offered: Any) -> tuple[str, Any]:
        try:
            from etdist.engines.cluster.nodes import load_runtime, version

            if version() != expected:
                return version(), ""
        except Exception as error:
            return f"no etdist that works ({error})", ""
        return expected, load_runtime(offered)

    return prepare
