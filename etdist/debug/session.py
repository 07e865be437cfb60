"""Continuing and stepping, forwards and backwards. Harts always run in the run's own order."""

from collections.abc import Callable

from etdist.debug.player import Pause, Player, StopPoint
from memsys.state import Wait
from shires.probes.state import Reason

HITS = (Reason.BREAKPOINT, Reason.WATCHPOINT)


class DebugSession:
    def __init__(self, player: Player, is_interrupted: Callable[[], bool]) -> None:
        self.player, self._is_interrupted = player, is_interrupted
        self.points: set[StopPoint] = set()
        self._last_points: set[StopPoint] = set()
        self._missed: dict[StopPoint, Pause] = {}  # the first hit of each, oldest first

    def forward(self, stepped: int | None = None, only: int | None = None) -> Pause:
        """Until `stepped` has done an instruction, or a hart hits a point; if given, `only` it.

        To leave a point, GDB lifts it and steps one hart, taking the others to stand still. They
        cannot, so the first hit that they make meanwhile is gone back to when all go on.
        """
        missed = [pause for point, pause in self._missed.items() if point in self.points]
        player, self._missed = self.player, {}
        if missed and only is None:
            self._go_to(missed[0].tick)
            return missed[0]
        if stepped is not None and player.hart(stepped).port.waits_for == Wait.ENDED:
            return Pause(Reason.ENDED, stepped, player.pause.tick)
        kept = {point[:3] for point in self.points}  # perhaps with other conditions
        lifted = {each for each in self._last_points if only is not None and each[:3] not in kept}
        self._last_points = set(self.points)
        player.set_points(self.points | lifted)
        if stepped is not None:
            player.probes.harts[stepped].steps = 1 if self._has_begun(stepped) else 2
        while True:
            pause = player.play(is_interrupted=self._is_interrupted)
            if only not in (None, pause.hart) and pause.reason in (*HITS, Reason.ENDED):
                if lifted and pause.point:
                    self._missed.setdefault(pause.point, pause)
                    player.set_points(self.points | lifted.difference(self._missed))
            elif pause.point not in lifted:
                break
            if self._is_interrupted():
                pause = pause._replace(reason=Reason.TICK)
                break
        if stepped is not None:
            player.probes.harts[stepped].steps = 0
        return pause

    def backward(self) -> Pause | None:
        """To the last hit, or else to the start, which gives None.

        Going backwards, an access lies ahead once its instruction has ended.
        """
        player, now, last = self.player, self.player.pause.tick, None
        accesses: dict[int, StopPoint | None] = {}
        pause = player.rewind()
        player.set_points(self.points)
        while pause.reason and pause.tick < now:
            pause = player.play(now)
            if pause.reason == Reason.WATCHPOINT:
                accesses[pause.hart], player.probes.harts[pause.hart].steps = pause.point, 1
            elif pause.reason == Reason.STEP:
                last = pause._replace(reason=Reason.WATCHPOINT, point=accesses[pause.hart])
            elif pause.reason == Reason.BREAKPOINT and pause.tick < now:
                last = pause
        self._go_to(last.tick if last else 0)
        return last

    def step_back(self, hart: int) -> Pause | None:
        """Go back to before the hart's last whole instruction. Gives None if it has done none."""
        probe = self.player.probes.harts[hart]
        has_ended = self.player.hart(hart).port.waits_for == Wait.ENDED
        tick = probe.previous_tick if self._has_begun(hart) and not has_ended else probe.tick
        return self._go_to(tick)._replace(reason=Reason.STEP) if tick else None

    def _has_begun(self, hart: int) -> bool:
        """Whether the instruction at its pc has been probed. Between turns it has not."""
        return self.player.hart(hart).port.pc == self.player.probes.harts[hart].pc

    def _go_to(self, tick: int) -> Pause:
        self._missed, self._last_points = {}, set(self.points)
        pause = self.player.rewind()
        while pause.reason and pause.tick < tick:
            pause = self.player.play(tick)
        return pause
