"""A launch as a host gives it: an address to start at, and a payload of options."""

from collections.abc import Collection
from dataclasses import dataclass, field, replace
from typing import NamedTuple, Self

import numpy as np

from etdist.card import protocol
from etdist.card.kernels import Kernels
from etdist.card.protocol import Flag, LaunchStatus, RecordType, Refusal
from etdist.card.tools import Admission, Tools
from etdist.driver.commands import Command
from etdist.driver.dispatcher import Dispatcher
from etdist.driver.l3 import L3Contents
from etdist.driver.launch import Launch
from etdist.driver.memory import DeviceMemory
from etdist.driver.options import Tracing
from etdist.errors import Aborted, InputError, KernelError, KernelFault
from etdist.firmware import layout, trace
from etdist.jobs.job import LoadedElf
from memsys.access import Cause
from memsys.addresses import LINE, PAGE, place_of
from memsys.state import HARTS_PER_SHIRE
from shires.inspection import HartReport

USER_ECALL = 8
INTERRUPT = 1 << 63 | 1
RESULTS = (Cause.ERROR_RETURN, Cause.FAILING_RETURN_TYPE)
NOT_TRAPS = (*RESULTS, Cause.SELF_ABORT, Cause.BUS_ERROR)


class Region(NamedTuple):
    address: int
    nbytes: int


@dataclass(eq=False, kw_only=True)
class CardLaunch(Launch):
    """Its kernel, and so the tools that it gets, are known only when its turn comes."""

    kernel: LoadedElf = field(init=False)
    entry: int
    exception_buffer: int
    tools: Tools
    dispatcher: Dispatcher
    embedded: bytes = b""  # the arguments, if they came in the message
    stack: Region | None = None
    tracing: Tracing | None = None
    flushes_l3: bool = False
    tag: int = 0
    admission: Admission = field(init=False)
    is_wanted: bool = True  # until the program ends

    @classmethod
    def of_message(
        cls, flags: int, body: bytes, kernels: Kernels, tools: Tools, dispatcher: Dispatcher
    ) -> Self:
        """Raises Refusal, for the first fault that the firmware would find."""
        if len(body) < protocol.LAUNCH.size:
            raise Refusal(LaunchStatus.BAD_PAYLOAD_SIZE, "its message is cut short")
        entry, arguments, exception_buffer, mask = protocol.LAUNCH.unpack_from(body)
        payload, dram = body[protocol.LAUNCH.size :], kernels.dram
        if not mask:
            raise Refusal(LaunchStatus.BAD_MASK, "its mask has no shire")
        for name, address in (
            ("entry", entry),
            ("argument pointer", arguments or entry),
            ("exception buffer", exception_buffer or entry),
        ):
            if address not in dram:
                where = f"its {name}, {address:#x}, is not in the host's part of DRAM"
                raise Refusal(LaunchStatus.BAD_ADDRESS, where)
        if len(payload) > protocol.LONGEST_PAYLOAD:
            size = f"its payload has {len(payload)} bytes; the limit is {protocol.LONGEST_PAYLOAD}"
            raise Refusal(LaunchStatus.BAD_PAYLOAD_SIZE, size)

        launch = cls(
            arguments=arguments,
            shire_mask=mask & ~protocol.MASTER_SHIRE,
            options=tools.plain,
            entry=entry & -2,  # as the hardware does
            exception_buffer=exception_buffer,
            tools=tools,
            dispatcher=dispatcher,
            flushes_l3=bool(flags & Flag.FLUSH_L3),
        )
        if flags & Flag.TRACE:
            launch._take_tracing(payload, dram)
            payload = payload[protocol.LAUNCH_TRACE.size :]
        if flags & Flag.STACK:
            launch._take_stack(payload, dram)
            payload = payload[protocol.LAUNCH_STACK.size :]
        if flags & Flag.ARGUMENTS and arguments:
            launch.embedded = payload
        launch._check_shires(mask)
        launch.act = lambda: launch._prepare(kernels)
        return launch

    def _check_shires(self, mask: int) -> None:
        config = self.dispatcher.memory.config
        if not self.shire_mask or self.shire_mask >> config.shires:
            shires = f"{config.name} has the shires {(1 << config.shires) - 1:#x}, not {mask:#x}"
            raise Refusal(LaunchStatus.SHIRES_NOT_READY, shires)
        if mask & protocol.MASTER_SHIRE:
            self.tools.warn("etdist has no shire 32, so launches that ask for it run without it")

    def _take_tracing(self, payload: bytes, dram: range) -> None:
        if len(payload) < protocol.LAUNCH_TRACE.size:
            raise Refusal(LaunchStatus.ERROR, "its trace options are cut short")
        address, nbytes, shires, harts, events, filters = protocol.LAUNCH_TRACE.unpack_from(payload)
        count = shires.bit_count() * harts.bit_count()
        if address % LINE or nbytes % LINE or address not in dram or address + nbytes > dram.stop:
            raise Refusal(LaunchStatus.ERROR, "its trace buffer is not whole lines of DRAM")
        if not count or nbytes < count * LINE:
            share = f"its trace buffer cannot give a line to each of {count:,} harts"
            raise Refusal(LaunchStatus.ERROR, share)
        shires &= self.shire_mask & Tracing.shires
        buffer: Region | None = Region(address, nbytes)
        try:
            layout.share_trace_buffer(trace.harts_of(shires, harts), address, nbytes)
        except InputError as error:
            self.tools.warn(f"nothing is traced, as on a card: {error}")
            buffer = None
        self.tracing = Tracing(shires, harts, events, filters, buffer)

    def _take_stack(self, payload: bytes, dram: range) -> None:
        if len(payload) < protocol.LAUNCH_STACK.size:
            raise Refusal(LaunchStatus.BAD_STACK, "its stack options are cut short")
        offset, nbytes = (pages * PAGE for pages in protocol.LAUNCH_STACK.unpack_from(payload))
        harts = max(self.shire_mask.bit_count(), 1) * HARTS_PER_SHIRE
        if nbytes < harts * layout.LEAST_STACK_BYTES or nbytes // harts % LINE:
            share = f"{nbytes:,} bytes cannot give each of {harts} harts a page or more, in lines"
            raise Refusal(LaunchStatus.BAD_STACK, f"its stack of {share}")
        if offset + nbytes >= len(dram):
            raise Refusal(LaunchStatus.BAD_STACK, "its stack is not in the host's part of DRAM")
        self.stack = Region(dram.start + offset, nbytes)
        if self.shire_mask & self.shire_mask + 1:
            self.tools.warn(
                f"with the shires {self.shire_mask:#x}, some stacks lie below their buffer: the "
                "firmware places each by the hart's number on the chip"
            )

    def why_not_beside(self, running: Launch) -> str | None:
        """It will be timed if those that it joins are."""
        shared = running.shire_mask & self.shire_mask
        return f"both need the shires {shared:#x}" if shared else None

    def _prepare(self, kernels: Kernels) -> None:
        memory, running = self.dispatcher.memory, self.dispatcher.running
        if self.embedded:
            assert isinstance(self.arguments, int)
            memory.store.write(place_of(self.arguments), np.frombuffer(self.embedded, np.uint8))
            memory.note_written((self.arguments, len(self.embedded)))
        if self.flushes_l3:
            memory.l3 = L3Contents(memory.config)
        self.kernel = kernels.at(self.entry)
        self.admission, options = self.tools.admit(self.kernel.elf.name)
        is_timed = running[0].options.timing if running else options.timing
        if self.tracing or is_timed != options.timing:
            options = replace(options, tracing=self.tracing, timing=is_timed)
        self.options = options

    def make_job(self, memory: DeviceMemory, cycle: int, running: Collection[Launch]) -> None:
        """Unlike a Device, the firmware leaves a stack's buffer as it is, and takes any mask."""
        super().make_job(memory, cycle, running)
        if self.stack:
            each = self.stack.nbytes // (self.shire_mask.bit_count() * HARTS_PER_SHIRE)
            entry = replace(self.job.entry, stack_top=sum(self.stack), stack_bytes=each)
            self.job = replace(self.job, entry=entry)

    def answer(self, error: BaseException | None) -> bytes:
        """The body of the response. The user hears of the launch before the program does."""
        if self.run and self.is_wanted:
            self.tools.launched(self.admission, self.run, self.failure, self.interruption)
        if error and not isinstance(error, Aborted | KernelError):
            self.tools.fail(error)
        cycles, status = cycles_of(self, self.dispatcher), _status_of(error)
        body = protocol.TIMED_STATUS.pack(*cycles, status)
        if status != LaunchStatus.COMPLETED:
            failed = self._write_records(sum(cycles)) if self.run and self.failure else 0
            traced = self.tracing.buffer.address if self.tracing and self.tracing.buffer else 0
            buffers = (self.exception_buffer, traced) if self.run else (0, 0)
            body += protocol.LAUNCH_ERROR.pack(*buffers, failed)
        # A run holds on to memory as it was, and the program may be slow to pop its response.
        self.run = self.failure = self.interruption = self._result = self._failure = None
        return body

    def _write_records(self, cycle: int) -> int:
        """Fill in the exception buffer. Gives the shires whose harts trapped or were stopped."""
        assert self.failure
        memory, shires = self.dispatcher.memory, 0
        has_hung = not self.interruption and not isinstance(self.failure, KernelFault)
        stopped = RecordType.HANG if has_hung else RecordType.SYSTEM_ABORT
        for hart in self.failure.harts:
            shires |= (hart.cause not in NOT_TRAPS) << hart.hart // HARTS_PER_SHIRE
            record = _record_of(hart, stopped, cycle)
            address = self.exception_buffer + hart.hart * len(record)
            if self.exception_buffer and address + len(record) <= memory.layout.host_memory_end:
                memory.store.write(place_of(address), np.frombuffer(record, np.uint8))
        return shires


def _record_of(hart: HartReport, stopped: RecordType, cycle: int) -> bytes:
    """What stops a kernel only in etdist counts as an exception, with a cause of 32 or more."""
    culprit = hart.culprit % (1 << 64)
    kind, value, cause, result = RecordType.EXCEPTION, culprit, int(hart.cause), 0
    if not hart.cause:
        kind, value, cause = stopped, 0, INTERRUPT
    elif hart.cause == Cause.SELF_ABORT:
        kind, value, cause = RecordType.SELF_ABORT, 0, USER_ECALL
    elif hart.cause in RESULTS:
        kind, value, cause, result = RecordType.ERROR_RESULT, 0, 0, culprit
    elif hart.cause == Cause.BUS_ERROR:
        kind = RecordType.BUS_ERROR
    fields = kind, cycle, hart.hart, hart.pc % (1 << 64), 0, value, cause, result
    return protocol.EXCEPTION_RECORD.pack(*fields, *hart.x[1:32])


def _status_of(error: BaseException | None) -> LaunchStatus:
    if not error:
        return LaunchStatus.COMPLETED
    if isinstance(error, Aborted):
        return LaunchStatus.ABORTED
    if isinstance(error, KernelFault):
        causes = {hart.cause for hart in error.harts if hart.cause} or {error.cause}
        return LaunchStatus.ERROR if causes.issubset(NOT_TRAPS) else LaunchStatus.EXCEPTION
    return LaunchStatus.HANG if isinstance(error, KernelError) else LaunchStatus.ERROR


def cycles_of(command: Command, dispatcher: Dispatcher) -> tuple[int, int, int]:
    """When it came, how long it took and how long it waited. Untimed, an instruction is a cycle."""
    run = command.run if isinstance(command, Launch) else None
    if command.modelled and not (run and not run.timing):
        hertz = dispatcher.memory.config.mhz * 1e6
        given, start, end = (round(seconds * hertz) for seconds in command.modelled)
        return given, run.cycles if run else end - start, start - given
    return (run.job.schedule.first_cycle, run.instructions, 0) if run else (dispatcher.cycle, 0, 0)
