"""Plays a job from pause to pause. On one thread, the same job always passes the same ticks."""

import functools
import queue
import threading
from collections.abc import Callable, Collection
from typing import NamedTuple

from etdist.debug import memory, registers
from etdist.debug.conditions import may_hold
from etdist.debug.probed import ProbedEngine
from etdist.driver.run import Run
from etdist.errors import KernelError
from etdist.jobs.recording import Recording
from noc.router import Stop
from shires.firmware import start_kernel
from shires.probes.state import Mark, Reason
from shires.translate.probed_program import NEVER

POLL_SECONDS = 0.05


class StopPoint(NamedTuple):
    """A watchpoint or, with no touches, a breakpoint."""

    address: int
    nbytes: int = 0
    touches: int = 0
    conditions: tuple[bytes, ...] = ()  # one of which must hold


class Pause(NamedTuple):
    reason: Reason  # NONE at the end of the run
    hart: int
    tick: int
    point: StopPoint | None = None


class Player(ProbedEngine):
    def __init__(self, recording: Recording) -> None:
        super().__init__(recording, self._on_probe)
        self.failure: KernelError | None = None  # once the run has come to its end
        self._watched: list[StopPoint] = []
        self._breakpoints: dict[int, StopPoint] = {}
        self._pauses: queue.SimpleQueue[Pause | BaseException | None] = queue.SimpleQueue()
        self._may_go_on = threading.Semaphore(0)
        self._thread: threading.Thread | None = None
        self.pause = self.rewind()

    def rewind(self) -> Pause:
        """Go back to just before the first instruction."""
        self._abandon()
        self.program.reset()
        self.failure, self._is_free, self.probes.pause_at = None, False, 0
        self._thread = threading.Thread(target=self._play, name="etdist-debug", daemon=True)
        self._thread.start()
        pause = self._next_pause(lambda: False)
        for shire in map(self.shire, self.job.shires):
            if shire.is_fresh:
                start_kernel(shire)  # so that its harts can be seen; its first step does it again
        return pause

    def set_points(self, points: Collection[StopPoint]) -> None:
        self.program.marks[:] = 0
        self._watched = [point for point in points if point.touches]
        self._breakpoints = {point.address & -2: point for point in points if not point.touches}
        for address in self._breakpoints:
            self.program.mark(address, Mark.BREAKPOINT)
        for index, (address, nbytes, touches, _) in enumerate(self._watched):
            slot = self.probes.watchpoints[index]
            slot.start, slot.end, slot.touches = address, address + nbytes, touches
        self.probes.watchpoint_count = len(self._watched)

    def play(self, until: int = NEVER, is_interrupted: Callable[[], bool] = lambda: False) -> Pause:
        """To the next pause, which is at the tick `until` at the latest."""
        if not self.pause.reason:
            return self.pause
        self.probes.pause_at = until
        self._may_go_on.release()
        return self._next_pause(is_interrupted)

    def play_out(self) -> tuple[Run, KernelError | None]:
        """Let the run go to its end."""
        self._let_go()
        while isinstance(message := self._pauses.get(), Pause):
            pass
        self._thread = None
        if message:
            raise message
        return self._outcome

    def close(self) -> None:
        self._abandon()
        super().close()

    def _at_end(self, failure: KernelError | None) -> None:
        if not self._is_free:
            self.failure, running = failure, self.probes.running
            hart = getattr(failure, "hart", running.id if running.pointer else self.harts[0])
            self._hold(Pause(Reason.NONE, hart, self.probes.tick + 1))

    def _abandon(self) -> None:
        if self._thread:
            self.request_stop(Stop.INTERRUPTED)
            self.play_out()

    def _let_go(self) -> None:
        self.set_points([])
        self._is_free, self.probes.pause_at = True, NEVER
        self._may_go_on.release()

    def _play(self) -> None:
        self._may_go_on = threading.Semaphore(0)
        try:
            self._outcome = self.run()
            self._pauses.put(None)
        except BaseException as error:
            self._pauses.put(error)

    def _on_probe(self, reason: Reason) -> None:
        probes, point = self.probes, None
        if self._is_free:
            return
        if reason == Reason.WATCHPOINT:
            point = self._watched[probes.watchpoint]
        elif reason == Reason.BREAKPOINT:
            point = self._breakpoints[probes.harts[probes.subject].pc]
            if not self._is_met(point, probes.subject):
                if probes.tick < probes.pause_at:
                    return
                reason, point = Reason.TICK, None
        self._hold(Pause(reason, probes.subject, probes.tick, point))

    def _is_met(self, point: StopPoint, number: int) -> bool:
        hart, read = self.hart(number), functools.partial(memory.read, self, number)

        def register(index: int) -> int:
            return registers.ALL[index].value(hart)

        return not point.conditions or any(may_hold(c, register, read) for c in point.conditions)

    def _hold(self, pause: Pause) -> None:
        self._pauses.put(pause)
        self._may_go_on.acquire()

    def _next_pause(self, is_interrupted: Callable[[], bool]) -> Pause:
        while True:
            if is_interrupted():
                self.probes.pause_at = 0
            try:
                message = self._pauses.get(timeout=POLL_SECONDS)
            except queue.Empty:
                continue
            if not isinstance(message, Pause):
                self._thread = None
                raise message or AssertionError("a run pauses at its end")
            self.pause = message
            return message
