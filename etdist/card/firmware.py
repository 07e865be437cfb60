"""The card's master firmware: it turns the host's messages into commands, and answers them."""

import threading
from collections import deque
from collections.abc import Callable, Sequence
from functools import partial
from struct import unpack_from
from typing import NamedTuple

import numpy as np

from etdist.card import protocol
from etdist.card.connection import Connection
from etdist.card.kernels import Kernels
from etdist.card.launch import CardLaunch, cycles_of
from etdist.card.protocol import HEADER, STATUS, TIMED_STATUS, DmaNode, DmaStatus, Flag, Id, Refusal
from etdist.card.tools import Tools
from etdist.driver.commands import Command, Queue
from etdist.driver.dispatcher import SHORTEST_POLL_SECONDS, Dispatcher
from etdist.driver.peers import PeerCopy, give_copies
from etdist.errors import Aborted
from etdist.jobs.labels import Label
from memsys.storage.store import Bytes
from noc.router import Stop

UNSUPPORTED_COMMAND, NO_TAG = 0, 0xFFFF
# The response to a command that is aborted before its turn.
ABORTED: dict[int, bytes] = {
    Id.API_VERSION: protocol.VERSION.pack(2, 0, 0, 0, 0),
    Id.FIRMWARE_VERSION: protocol.VERSION.pack(4, 0, 0, 0, 0),
    Id.ECHO: protocol.STAMPED_STATUS.pack(0, 1),
    Id.KERNEL_ABORT: STATUS.pack(4),
    Id.TRACE_CONFIG: STATUS.pack(7),
    Id.TRACE_CONTROL: STATUS.pack(6),
}


class Plan(NamedTuple):
    command: Command
    answer: Callable[[], bytes]  # gives the body of the response, once the command is done
    peer_copies: Sequence[PeerCopy] = ()


class Firmware:
    def __init__(
        self, dispatcher: Dispatcher, tools: Tools, cards: list["Firmware"], patience: float
    ) -> None:
        """It adds itself to `cards`."""
        self.number, self.cards = len(cards), cards
        cards.append(self)
        self._dispatcher, self.tools, self._memory = dispatcher, tools, dispatcher.memory
        self.config = self._memory.config
        self.dram = self._memory.layout.host_memory
        # The host allocates, unseen. So kernels may use all of its part.
        self._memory.buffers[self.dram.start, len(self.dram)] = Label()
        self._memory.note_blank([(self.dram.start, len(self.dram))])
        self._kernels = Kernels(self._memory, self.dram, tools.files)
        self._queues = [Queue(is_stream=True, is_cards=True) for _ in range(protocol.QUEUE_COUNT)]
        self._responding, self._responded = threading.Lock(), deque[Command]()
        self._host: Connection | None = None  # that got the last response
        dispatcher.patience = patience
        if not tools.is_checking:
            dispatcher.queues.watchers.clear()  # they only follow the order of commands

    def holds(self, address: int, nbytes: int) -> bool:
        return self.dram.start <= address <= self.dram.stop - nbytes

    def queued(self, queue: int) -> int:
        return len(self._queues[queue].commands)

    def take(
        self, host: Connection, queue: int, message: bytes, buffers: list[Bytes], *, is_urgent: bool
    ) -> None:
        """`buffers` are the host's side of a copy. A peer copy has none."""
        size, tag, kind, flags = HEADER.unpack_from(message)
        message, plan = message[:size], None
        if is_urgent and kind in (Id.ABORT, Id.RESET):
            plan = self._abort(self._queues[queue], kind)
        elif not is_urgent:
            plan = self._plan(tag, kind, flags, message, buffers)
        if not plan:
            which = "an urgent" if is_urgent else "a normal"
            self.tools.warn(f"the firmware takes no command with the id {kind} on {which} queue")
            event = partial(protocol.STAMPED_STATUS.pack, tag, UNSUPPORTED_COMMAND)
            plan, tag, kind = Plan(Command(None), event), NO_TAG, Id.FIRMWARE_ERROR - 1

        command = plan.command
        # An abort is answered after all that it ends. Other urgent commands wait for nothing.
        command.queue = Queue() if is_urgent and kind != Id.ABORT else self._queues[queue]
        command.is_barrier = is_urgent or bool(flags & Flag.BARRIER)
        command.on_done = partial(self._respond, host, tag, kind, plan)
        for card in self.cards if self.tools.is_watching else ():
            card._note_what_was_popped()
        if plan.peer_copies:
            give_copies(self._dispatcher, plan.peer_copies, command)
        else:
            self._dispatcher.submit(command)

    def abort_all(self) -> None:
        self._dispatcher.queues.abort(each for queue in self._queues for each in queue.commands)

    def stop(self) -> None:
        """The program has ended. A kernel that still waits has hung, and the rest is dropped."""
        dispatcher = self._dispatcher
        with dispatcher.queues.lock:
            asleep = dispatcher.running if dispatcher.session.rest == Stop.HUNG else []
            left = [command for queue in self._queues for command in queue.commands]
            for command in left:
                if isinstance(command, CardLaunch):
                    command.is_wanted = command in asleep
            dispatcher.patience = 0
            dispatcher.queues.abort(each for each in left if each not in asleep)

    def wait(self) -> None:
        """Until every command is answered."""
        for queue in self._queues:
            self._dispatcher.run(Command(None, queue=queue))

    def _plan(
        self, tag: int, kind: int, flags: int, message: bytes, buffers: list[Bytes]
    ) -> Plan | None:
        body = message[HEADER.size :]
        try:
            if kind == Id.LAUNCH:
                return self._launch(tag, flags, body)
            if kind in (Id.READ, Id.WRITE):
                return self._copy(kind, flags, protocol.dma_nodes(message), buffers)
            if kind in (Id.PEER_READ, Id.PEER_WRITE):
                return self._peer_copy(kind, protocol.dma_nodes(message))
        except Refusal as refusal:
            self.tools.warn(f"a {'launch' if kind == Id.LAUNCH else 'copy'} was refused: {refusal}")
            answer = TIMED_STATUS.pack(0, 0, 0, refusal.status)
            answer += protocol.LAUNCH_ERROR.pack(0, 0, 0) * (kind == Id.LAUNCH)
            return Plan(Command(None), lambda: answer)
        return self._reply(kind, body.ljust(32, b"\0"))

    def _respond(self, host: Connection, tag: int, kind: int, plan: Plan) -> None:
        is_aborted = plan.command.interruption and kind in ABORTED
        response = protocol.response(tag, kind, ABORTED[kind] if is_aborted else plan.answer())
        with self._responding:
            host.send(response)
            if self.tools.is_watching:
                self._responded.append(plan.command)
                self._host = host

    def _note_what_was_popped(self) -> None:
        """What the host has seen done comes before all that it gives from now on."""
        with self._responding:
            count = len(self._responded) - (self._host.unread if self._host else 0)
            popped = [self._responded.popleft() for _ in range(count)]
        for command in popped:
            self._dispatcher.queues.poll(command)

    def _abort(self, queue: Queue, kind: int) -> Plan:
        """A reset of the compute shires ends only what runs on them."""
        self._let_launch_begin()
        victims = queue.commands if kind == Id.ABORT else self._dispatcher.running
        self._dispatcher.queues.abort(victims)
        return Plan(Command(None), partial(STATUS.pack, 0))

    def _let_launch_begin(self) -> None:
        """An idle card starts a launch before an abort can follow, so the abort leaves records."""
        dispatcher, queues = self._dispatcher, self._dispatcher.queues
        with queues.lock:
            while not dispatcher.running and isinstance(queues.oldest_ready([]), CardLaunch):
                queues.await_change(SHORTEST_POLL_SECONDS)

    def _launch(self, tag: int, flags: int, body: bytes) -> Plan:
        launch = CardLaunch.of_message(flags, body, self._kernels, self.tools, self._dispatcher)
        launch.tag = tag
        return Plan(launch, lambda: launch.answer(_error_of(launch)))

    def _copy(self, kind: int, flags: int, nodes: list[DmaNode], buffers: list[Bytes]) -> Plan:
        if kind == Id.READ and flags & (Flag.MASTER_TRACE | Flag.COMPUTE_TRACE) and buffers:
            command = Command(_trace_reader(flags, buffers[0]))
        else:
            self._check_nodes(nodes, has_other_side=len(buffers) >= len(nodes))
            parts = [(node.address, buffer) for node, buffer in zip(nodes, buffers, strict=False)]
            command = Command(partial(self._read if kind == Id.READ else self._write, parts))
        return Plan(command, partial(self._answer_copy, command))

    def _peer_copy(self, kind: int, nodes: list[DmaNode]) -> Plan:
        """A read goes from this card to its peer, as a plain read goes to the host."""
        peers = (n.peer < len(self.cards) and self.holds(n.elsewhere, n.nbytes) for n in nodes)
        self._check_nodes(nodes, has_other_side=all(peers))
        copies, command = [], Command(None)
        for node in nodes:
            ends = [(self, node.address), (self.cards[node.peer], node.elsewhere)]
            (source, start), (target, place) = ends if kind == Id.PEER_READ else ends[::-1]
            read = partial(source._memory.read, start, node.nbytes)
            write = partial(target._write_at, place)
            copies.append(PeerCopy(source._dispatcher, read, target._dispatcher, write))
        return Plan(command, partial(self._answer_copy, command), copies)

    def _check_nodes(self, nodes: list[DmaNode], *, has_other_side: bool) -> None:
        if not 0 < len(nodes) <= protocol.MOST_DMA_NODES:
            most = protocol.MOST_DMA_NODES
            raise Refusal(DmaStatus.BAD_SIZE, f"its list has {len(nodes)} nodes, not 1 to {most}")
        for _, address, nbytes, _ in nodes:
            if not 0 < nbytes <= protocol.LARGEST_DMA_NODE:
                raise Refusal(DmaStatus.BAD_SIZE, f"one of its nodes has {nbytes:,} bytes")
            if not self.holds(address, nbytes):
                where = f"{nbytes:,} bytes at {address:#x} are not in the host's part of DRAM"
                raise Refusal(DmaStatus.BAD_ADDRESS, where)
        if not has_other_side:
            raise Refusal(DmaStatus.ERROR, "it was pushed without the driver's flag for its kind")

    def _read(self, parts: list[tuple[int, Bytes]]) -> None:
        for address, buffer in parts:
            buffer[:] = self._memory.read(address, len(buffer))

    def _write(self, parts: list[tuple[int, Bytes]]) -> None:
        for address, buffer in parts:
            self._write_at(address, buffer)

    def _write_at(self, address: int, data: Bytes) -> None:
        self._memory.write(address, data)
        self._kernels.note_write(address, len(data))

    def _answer_copy(self, command: Command) -> bytes:
        status = DmaStatus.COMPLETE
        if isinstance(error := _error_of(command), Aborted):
            status = DmaStatus.ABORTED
        elif error:
            status = DmaStatus.ERROR
            self.tools.fail(error)
        return TIMED_STATUS.pack(*cycles_of(command, self._dispatcher), status)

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
        return Plan(Command(None), answer)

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


def _error_of(command: Command) -> BaseException | None:
    try:
        command.result()
    except BaseException as error:
        return error
    return None
