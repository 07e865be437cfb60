"""The parts of the chip, each in a process of its own, and the relay of a far machine.

Ray calls only `attach` a part to a board. From then on a thread of the actor serves its mailbox, in
compiled code, and comes back to Python for the calls that name a method here.
"""

import os
import threading
from collections import deque
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import Any

import memsys.service
import noc.noc
from etdist.engines import runtime, serving
from etdist.engines.cluster.actor_pool import Actor
from etdist.engines.cluster.bridges import Door, NocBridge, RelayBridge
from etdist.engines.cluster.images import Image, Patch
from etdist.engines.cluster.mail import Mail
from etdist.engines.cluster.translations import SharedCache
from etdist.engines.local import STEP_INSTRUCTIONS
from etdist.engines.starts import NocStart, ShireStart
from memsys.timing.chip import ChipStart
from noc.config import Config
from noc.mailboxes import NOC
from noc.messages import NODES, Link
from noc.native.routines import entry_of
from noc.native.sharing import SharedMemory, SharedName, reach
from noc.native.structs import pointer_to, reserve, size_of
from noc.router import Router
from shires.group import LegImage, ShireGroup
from shires.scheduler import step
from shires.shire import LegTime
from shires.translate.program import Program

# Tens of milliseconds, beside which the way to another machine and back costs little.
FAR_STEP_INSTRUCTIONS = 1 << 25


class _Part(Actor):
    def __init__(self, part: Any, box: int) -> None:
        self._part, self._memory = part, reserve(size_of(serving.Server))
        self._server = serving.Server(pointer_to(self._memory))
        self._server.box = box
        self._serving: tuple[Mail, threading.Thread] | None = None

    def call(self, method: Callable[..., Any], *arguments: Any) -> Any:
        return method(self._part, *arguments)

    def _detach(self) -> None:
        """A step that is under way ends first."""
        if self._serving:
            mail, thread = self._serving
            mail.close()
            thread.join()

    def _attach(self, mail: Mail) -> None:
        self._server.room = mail.room
        thread = threading.Thread(target=self._serve, args=(mail,), daemon=True)
        thread.start()
        self._serving = mail, thread

    def _serve(self, mail: Mail) -> None:
        while (letter := serving.serve(self._server)).pointer:
            mail.serve_call(letter, self.__getattribute__)


class _Node(_Part):
    """What the NoC steps."""

    def __init__(self, part: Any) -> None:
        super().__init__(part, part.link.node)
        self._server.link = part.link

    def _attach_to(self, board: SharedName, image: SharedName) -> None:
        self._detach()
        self._image = SharedMemory(1, image)
        self._server.image = self._image.windows[0]
        self._attach(Mail(board))

    def _map(self, image_bytes: int) -> tuple[int, int]:
        """Pointers to an extent of zeros and to the table."""
        zeros = reach(self._server.image, image_bytes)
        return zeros, zeros + serving.TABLE


class ShireActor(_Node):
    def __init__(self, compiled: runtime.Compiled, config: Config, index: int) -> None:
        runtime.load(compiled)
        self._group = ShireGroup(config)
        super().__init__(self._group.add(index))
        self._server.states, self._server.step = self._group.states, entry_of(step).pointer
        self._cache = SharedCache()
        self._programs: dict[int, Program] = {}  # by slot

    def attach(self, board: SharedName, image: SharedName, translator: Any) -> None:
        self._cache.translator = translator
        self._attach_to(board, image)

    def begin(
        self, slot: int, start: ShireStart, image_bytes: int, launched: int, time: LegTime
    ) -> None:
        """For a start that needs Python. A plain one of this program can then name its slot."""
        start.begin(self._group, LegImage(*self._map(image_bytes), launched, time), self._cache)
        if not start.resumes:
            self._server.slot, self._programs[slot] = slot, self._part.program
            self._server.codes[slot] = self._part.program.code.pointer

    def call(self, method: Callable[..., Any], *arguments: Any) -> Any:
        self._part.program = self._programs[self._server.slot]
        return super().call(method, *arguments)

    def _serve(self, mail: Mail) -> None:
        # A shire that is woken must not take the core from the NoC, which has others to wake.
        with suppress(OSError):
            os.sched_setscheduler(0, os.SCHED_BATCH, os.sched_param(0))
        super()._serve(mail)


class MemoryServiceActor(_Node):
    def __init__(self, compiled: runtime.Compiled, config: Config) -> None:
        runtime.load(compiled)
        super().__init__(memsys.service.MemoryService(config))
        self._server.home = memsys.service.Service(self._part.link.pointer).home

    def attach(self, board: SharedName, image: SharedName) -> None:
        self._attach_to(board, image)

    def begin(self, image_bytes: int, timed: ChipStart | None) -> None:
        self._part.begin(*self._map(image_bytes), timed)


class NocActor(_Part):
    """Its router lies in shared memory, where the driver follows a run and asks it to stop."""

    def __init__(self, compiled: runtime.Compiled) -> None:
        runtime.load(compiled)
        self._shared = SharedMemory(1)
        super().__init__(noc.noc.Noc(STEP_INSTRUCTIONS, self._shared.array(size_of(Router))), NOC)
        self._server.router = self._part.state
        self._links = reserve(NODES * size_of(Link))
        for node in range(NODES):
            self._part.connect(node, Link(pointer_to(self._links) + node * size_of(Link)))
        self._bridges: list[NocBridge] = []

    def attach(self, board: SharedName, doors: Sequence[Door]) -> SharedName:
        while self._bridges:
            self._bridges.pop().close()
        self._detach()
        mail = Mail(board)
        for door in doors:
            self._bridges.append(NocBridge(mail, door))
        self._part.budget = FAR_STEP_INSTRUCTIONS if doors else STEP_INSTRUCTIONS
        self._attach(mail)
        return self._shared.name

    def begin(self, start: NocStart) -> None:
        start.begin(self._part)

    def forward(self, patch: Patch | None) -> None:
        for bridge in self._bridges:
            bridge.tell(patch)


class RelayActor(Actor):
    """Keeps the board and the image of a machine that is not the driver's."""

    def __init__(self, compiled: runtime.Compiled, config: Config) -> None:
        runtime.load(compiled)
        self._config, self._image = config, Image(config.dram_bytes)
        self._held = deque[Patch]()
        self._bridge: RelayBridge | None = None

    def attach(
        self, shires: int, host: str, version: int
    ) -> tuple[SharedName, SharedName, Door, bool]:
        """Make a new board. Give it, the image and the door, and say if the image is now empty."""
        if self._bridge:
            self._bridge.close()
        self._held.clear()
        if is_stale := self._image.version != version:
            self._image = Image(self._config.dram_bytes)
        mail = Mail()
        self._bridge = RelayBridge(mail, shires, host, self.apply)
        return mail.name, self._image.name, self._bridge.door, is_stale

    def hold(self, patch: Patch) -> None:
        """A large patch comes through Ray, and waits for its turn among those that do not."""
        self._held.append(patch)

    def apply(self, patch: Patch | None) -> None:
        self._image.apply(patch or self._held.popleft())
