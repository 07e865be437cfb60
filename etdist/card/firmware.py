"""The card's master firmware: it turns the host's messages into commands, and answers them."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from struct import unpack_from

import numpy as np

from etdist.card import protocol
from etdist.card.connection import Connection
from etdist.card.kernels import Kernels
from etdist.card.launch import CardLaunch
from etdist.card.protocol import HEADER, STATUS, TIMED_STATUS, DmaStatus, Flag, Id, Refusal
from etdist.card.tools import Tools
from etdist.driver.commands import Command, Queue
from etdist.driver.dispatcher import Dispatcher
from etdist.errors import Aborted
from etdist.firmware.layout import HOST_MEMORY
from memsys.storage.store import Bytes
from noc.router import Stop

# A card takes about 50. Tags have 16 bits, so no host can have many more under way.
MOST_QUEUED = 1 << 15
UNSUPPORTED_COMMAND, NO_TAG = 0, 0xFFFF
# The status of a command that is aborted before its turn, and the size of its response.
ABORTED = {
    Id.API_VERSION: protocol.VERSION.pack(2, 0, 0, 0, 0),
    Id.FIRMWARE_VERSION: protocol.VERSION.pack(4, 0, 0, 0, 0),
    Id.ECHO: protocol.STAMPED_STATUS.pack(0, 1),
    Id.KERNEL_ABORT: STATUS.pack(4),
    Id.TRACE_CONFIG: STATUS.pack(7),
    Id.TRACE_CONTROL: STATUS.pack(6),
}


@dataclass(eq=False)
class Reply(Command):
    """A command that the firmware answers by itself when its turn comes."""

    @property
    def needs_chip(self) -> bool:
        return False


# A command, and what gives the body of its response once it is done.
Plan = tuple[Command, Callable[[], bytes]]


class Firmware:
    def __init__(self, dispatcher: Dispatcher, tools: Tools, cards: list["Firmware"]) -> None:
        """It adds itself to `cards`."""
        self.number, self.cards = len(cards), cards
        cards.append(self)
        self._dispatcher, self._tools, self._memory = dispatcher, tools, dispatcher.memory
        self.config = self._memory.config
        self.dram = range(HOST_MEMORY, self._memory.layout.host_memory_end)
        # The host allocates, unseen. So kernels may use all of its part.
        self._memory.buffers[self.dram.start, len(self.dram)] = ""
        self._kernels = Kernels(self._memory, self.dram, tools.files)
        self._queues = [Queue(is_stream=True, is_cards=True) for _ in range(protocol.QUEUE_COUNT)]
        if not tools.check:
            dispatcher.queues.watchers.remove(dispatcher.unordered)

    def holds(self, address: int, nbytes: int) -> bool:
        return self.dram.start <= address <= self.dram.stop - nbytes

    def is_full(self, queue: int) -> bool:
        return len(self._queues[queue].commands) >= MOST_QUEUED

    def take(
        self, host: Connection, queue: int, message: bytes, buffers: list[Bytes], *, is_urgent: bool
    ) -> None:
        """`buffers` are the host's side of a copy."""
        size, tag, kind, flags = HEADER.unpack_from(message)
        message, is_barrier = message[:size], bool(flags & Flag.BARRIER)
        if is_urgent != (kind in (Id.ABORT, Id.RESET)):
            plan = None
        elif is_urgent:
            plan, is_barrier = self._abort(self._queues[queue], kind), True
        elif kind == Id.LAUNCH:
            plan = self._launch(tag, flags, message[HEADER.size :])
        elif kind in (Id.READ, Id.WRITE):
            plan = self._copy(kind, flags, message, buffers)
        else:
            plan = self._reply(kind, message[HEADER.size :].ljust(32, b"\0"))
        if not plan:
            queue_name = "an urgent" if is_urgent else "a normal"
            self._tools.warn(
                f"the firmware takes no command with the id {kind} on {queue_name} queue"
            )
            event = partial(protocol.STAMPED_STATUS.pack, tag, UNSUPPORTED_COMMAND)
            plan, tag, kind = (Reply(), event), NO_TAG, Id.FIRMWARE_ERROR - 1
        command, answer = plan
        command.queue = Queue() if is_urgent and tag == NO_TAG else self._queues[queue]
        command.is_barrier = is_barrier
        command.on_done = partial(self._respond, host, tag, kind, command, answer)
        self._dispatcher.submit(command)

    def stop(self) -> None:
        """The program has ended. A kernel that still waits has hung, and the rest is dropped."""
        dispatcher = self._dispatcher
        with dispatcher.queues.lock:
            asleep = dispatcher.running if dispatcher.session.rest == Stop.HUNG else []
            left = [command for queue in self._queues for command in queue.commands]
            for command in left:
                if isinstance(command, CardLaunch):
                    command.is_wanted = command.has_hung = command in asleep
            dispatcher.queues.abort(each for each in left if each not in asleep)
        for command in left:
            dispatcher.wait(command)

    def _respond(
        self, host: Connection, tag: int, kind: int, command: Command, answer: Callable[[], bytes]
    ) -> None:
        body = ABORTED[Id(kind)] if command.interruption and kind in ABORTED else answer()
        host.send(protocol.response(tag, kind, body))

    def _error_of(self, command: Command) -> BaseException | None:
        try:
            command.result()
        except BaseException as error:
            return error
        return None

    def _abort(self, queue: Queue, kind: int) -> Plan:
        """Its answer comes after those of all that it ends."""
        if kind == Id.ABORT:
            self._dispatcher.queues.abort(queue.commands)
        else:
            self._dispatcher.queues.abort(self._dispatcher.running)
        return Reply(), partial(STATUS.pack, 0)

    def _launch(self, tag: int, flags: int, body: bytes) -> Plan:
        try:
            launch = CardLaunch.of_message(
                flags, body, self._kernels, self._tools, self._dispatcher
            )
        except Refusal as refusal:
            self._tools.warn(f"a launch was refused: {refusal}")
            answer = TIMED_STATUS.pack(0, 0, 0, refusal.status) + protocol.LAUNCH_ERROR.pack(
                0, 0, 0
            )
            return Reply(), lambda: answer
        launch.tag = tag
        return launch, lambda: launch.answer(self._error_of(launch))

    def _copy(self, kind: int, flags: int, message: bytes, buffers: list[Bytes]) -> Plan:
        nodes = protocol.dma_nodes(message)
        try:
            if kind == Id.READ and flags & (Flag.MASTER_TRACE | Flag.COMPUTE_TRACE) and buffers:
                command: Command = Reply(on_end=_trace_reader(flags, buffers[0]))
            else:
                self._check_nodes(nodes, has_other_side=len(buffers) >= len(nodes))
                act = self._read if kind == Id.READ else self._write
                command = Command(partial(act, [node[1] for node in nodes], buffers))
        except Refusal as refusal:
            self._tools.warn(f"a copy was refused: {refusal}")
            return Reply(), partial(TIMED_STATUS.pack, 0, 0, 0, refusal.status)
        return command, partial(self._answer_copy, command)

    def _check_nodes(self, nodes: Sequence[tuple[int, ...]], *, has_other_side: bool) -> None:
        if not 0 < len(nodes) <= protocol.MOST_DMA_NODES:
            most = protocol.MOST_DMA_NODES
            raise Refusal(DmaStatus.BAD_SIZE, f"its list has {len(nodes)} nodes, not 1 to {most}")
        if not has_other_side:
            raise Refusal(DmaStatus.ERROR, "it was pushed without the driver's flag for its kind")
        for _, address, nbytes, _ in nodes:
            if not self.holds(address, nbytes):
                where = f"{nbytes:,} bytes at {address:#x} are not in the host's part of DRAM"
                raise Refusal(DmaStatus.BAD_ADDRESS, where)

    def _read(self, addresses: list[int], buffers: list[Bytes]) -> None:
        for address, buffer in zip(addresses, buffers, strict=False):
            buffer[:] = self._memory.read(address, len(buffer))

    def _write(self, addresses: list[int], buffers: list[Bytes]) -> None:
        for address, buffer in zip(addresses, buffers, strict=False):
            self._memory.write(address, buffer)
            self._kernels.note_write(address, len(buffer))

    def _answer_copy(self, command: Command) -> bytes:
        status = DmaStatus.COMPLETE
        if isinstance(error := self._error_of(command), Aborted):
            status = DmaStatus.ABORTED
        elif error:
            status = DmaStatus.ERROR
            self._tools.fail(error)
        return TIMED_STATUS.pack(*self._tools.cycles_of(command, self._dispatcher.cycle), status)

    def _reply(self, kind: int, body: bytes) -> Plan | None:
        """For a command that needs no chip. Missing bytes of its body are zeros."""
        answer: Callable[[], bytes]
        if kind == Id.API_VERSION:
            answer = partial(protocol.VERSION.pack, 0, *protocol.API_VERSION, 0)
        elif kind == Id.FIRMWARE_VERSION:
            fields = (0, *protocol.FIRMWARE_VERSION, body[0]) if body[0] < 3 else (2, 0, 0, 0, 0)
            answer = partial(protocol.VERSION.pack, *fields)
        elif kind == Id.ECHO:
            answer = partial(protocol.STAMPED_STATUS.pack, self._dispatcher.cycle, 0)
        elif kind == Id.KERNEL_ABORT:
            answer = partial(self._abort_kernel, unpack_from("<H", body)[0])
        elif kind == Id.TRACE_CONFIG:
            shires, harts = unpack_from("<2Q", body)
            is_bad_mask = not shires or (shires & ~protocol.MASTER_SHIRE) >> self.config.shires
            answer = partial(STATUS.pack, 3 if not harts else 2 if is_bad_mask else 0)
        elif kind == Id.TRACE_CONTROL:
            answer = partial(STATUS.pack, 0 if body[0] & 3 else 2)
        else:
            return None
        return Reply(), answer

    def _abort_kernel(self, tag: int) -> bytes:
        running = self._dispatcher.running
        victims = [each for each in running if isinstance(each, CardLaunch) and each.tag == tag]
        self._dispatcher.queues.abort(victims)
        return STATUS.pack(0 if victims else 2)


def _trace_reader(flags: int, buffer: Bytes) -> Callable[[], None]:
    """The master's trace comes first, if both are asked for."""
    asked = {"master": flags & Flag.MASTER_TRACE, "compute": flags & Flag.COMPUTE_TRACE}
    traces = b"".join(protocol.empty_trace(name) for name, flag in asked.items() if flag)
    if len(buffer) > len(traces):
        raise Refusal(DmaStatus.BAD_SIZE, f"the firmware's trace has only {len(traces):,} bytes")
    return partial(np.copyto, buffer, np.frombuffer(traces, np.uint8, len(buffer)))
