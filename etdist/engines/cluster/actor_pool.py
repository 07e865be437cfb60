"""A Device's actors: starting them, waiting for them, and noticing when they are lost."""

import functools
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import ray
from ray.exceptions import (
    ActorUnavailableError,
    GetTimeoutError,
    OutOfMemoryError,
    RayError,
    RayTaskError,
)
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

from etdist.errors import ActorLost, ClusterError

POLL_SECONDS = 0.25
BEAT_SECONDS = 2.0
# Ray itself takes a minute to give up on a node that does not answer, and never on an actor.
SILENT_SECONDS = 18.0
START_SECONDS = 300.0
LEAVE_SECONDS = 5.0


class Actor:
    def beat(self) -> None:
        """Runs in a thread of its own, so that it answers during a long step too."""


@dataclass
class _Member:
    handle: Any
    node: str
    is_vital: bool
    beat: Any = None  # the call that it has yet to answer
    patience: float = START_SECONDS
    is_new: bool = True

    def call(self) -> None:
        self.beat = self.beat or _beat(self.handle)


def _beat(handle: Any) -> Any:
    return handle.beat.options(concurrency_group="beat").remote()


def on_node(node: str) -> dict[str, Any]:
    """Options for Ray. No CPU is reserved, since an idle Device must not keep others waiting."""
    strategy = NodeAffinitySchedulingStrategy(node, soft=False)
    return {"num_cpus": 0, "scheduling_strategy": strategy}


@functools.cache
def _remote(kind: type) -> Any:
    decorate: Any = ray.remote
    return decorate(concurrency_groups={"beat": 1}, enable_task_events=False)(kind)


class ActorPool:
    def __init__(self) -> None:
        self.home: str = ray.get_runtime_context().get_node_id()
        self.shunned: set[str] = set()  # nodes that fell silent, whatever Ray says of them
        self._members: dict[str, _Member] = {}
        self._has_head = True
        self._called_at = self._listened_at = time.monotonic()

    def __contains__(self, name: str) -> bool:
        return name in self._members

    def __getitem__(self, name: str) -> Any:
        return self._members[name].handle

    def node_of(self, name: str) -> str:
        return self._members[name].node

    def start(
        self, name: str, node: str, kind: type, *arguments: Any, is_vital: bool = False
    ) -> None:
        handle = _remote(kind).options(**on_node(node)).remote(*arguments)
        self._members[name] = _Member(handle, node, is_vital)

    def require_head(self) -> None:
        """Without it, many of Ray's functions block for good."""
        deadline = time.monotonic() + SILENT_SECONDS * self._has_head
        while not _head_answers():
            if time.monotonic() > deadline:
                self._has_head = False
                raise ClusterError("the Ray head node does not answer")
            time.sleep(POLL_SECONDS)
        self._has_head = True

    def greet_newcomers(self) -> list[Any]:
        """Calls that end when the members that were just started are up."""
        newcomers = [each for each in self._members.values() if each.is_new]
        for member in newcomers:
            member.is_new = False
            member.call()
        return [member.beat for member in newcomers]

    def wait(self, calls: Sequence[Any], on_poll: Callable[[], object] = lambda: None) -> list[Any]:
        """The results, or ActorLost once the pool is rid of its lost members, or ClusterError."""
        while True:
            self.watch()
            try:
                return list(ray.get(list(calls), timeout=POLL_SECONDS))
            except GetTimeoutError:
                on_poll()
            except RayError as error:
                if isinstance(error, RayTaskError) and not isinstance(error.cause, RayError):
                    raise error.cause from error
                raise self.loss(f"Ray failed: {error}") from error

    def expect_answers(self) -> None:
        """Members that do their work need no roll call, which costs more than a short launch."""
        self._called_at = time.monotonic()

    def watch(self) -> None:
        """Call this while waiting. It raises as `wait` does."""
        if time.monotonic() > self._called_at + BEAT_SECONDS:
            self._call_all()
        is_due = time.monotonic() > self._listened_at + POLL_SECONDS
        is_due = is_due and any(member.beat for member in self._members.values())
        if is_due and (losses := self._listen()):
            raise ActorLost((losses + self._call_the_roll())[0])

    def loss(self, symptom: str) -> ActorLost:
        """Rid the pool of its lost members. The error names one, or else the symptom."""
        return ActorLost(next(iter(self._call_the_roll()), symptom))

    def dismiss(self) -> None:
        """End all actors, and wait a little for them to go."""
        handles, self._members = [member.handle for member in self._members.values()], {}
        if not ray.is_initialized() or not _head_answers():
            return
        for handle in handles:
            ray.kill(handle)
        deadline = time.monotonic() + LEAVE_SECONDS
        for handle in handles:
            with suppress(RayError):
                while (left := deadline - time.monotonic()) > 0:
                    ray.get(_beat(handle), timeout=left)

    def _call_all(self) -> None:
        self._called_at = time.monotonic()
        for member in self._members.values():
            member.call()

    def _call_the_roll(self) -> list[str]:
        losses = self._listen()
        self._call_all()
        while beats := [member.beat for member in self._members.values() if member.beat]:
            ray.wait(beats, num_returns=len(beats), timeout=POLL_SECONDS)
            losses += self._listen()
        return losses

    def _listen(self) -> list[str]:
        """Take the beats that have come, drop the members that are lost, and say which."""
        # Time in which this process did not listen counts against nobody.
        now = time.monotonic()
        elapsed, self._listened_at = min(now - self._listened_at, 2 * BEAT_SECONDS), now
        self.require_head()
        losses = []
        for name, member in list(self._members.items()):
            if member.beat and (fate := self._fate_of(member, elapsed)):
                del self._members[name]
                ray.kill(member.handle)
                if member.is_vital:
                    raise ClusterError(f"{name} {fate}; memory is as it was before this launch")
                losses.append(f"{name} {fate}")
        return losses

    def _fate_of(self, member: _Member, elapsed: float) -> str | None:
        try:
            ray.get(member.beat, timeout=0)
        except GetTimeoutError:
            member.patience -= elapsed
            if member.patience > 0:
                return None
        except ActorUnavailableError:
            pass
        except OutOfMemoryError:
            return "ran out of memory"
        except RayError as error:
            could_not_start = getattr(error, "actor_init_failed", False)
            return f"cannot start ({str(error).splitlines()[-1]})" if could_not_start else "died"
        else:
            member.beat, member.patience = None, SILENT_SECONDS
            return None
        if member.node != self.home:
            self.shunned.add(member.node)
        return "does not answer"


def _head_answers() -> bool:
    worker: Any = ray._private.worker.global_worker
    with suppress(RayError):
        worker.gcs_client.check_alive([], timeout=BEAT_SECONDS)
        return True
    return False
