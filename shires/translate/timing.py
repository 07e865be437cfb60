"""Code that counts a hart's time: issue slots, a scoreboard, and calls to time the rest."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from memsys.access import Atomic, Scope
from memsys.addresses import LINE
from memsys.state import LANES
from memsys.timing.costs import CYCLE, in_instants
from memsys.timing.records import FENCE
from noc.config import Config
from noc.native.routines import entry_of
from noc.native.structs import WORD, offset_of
from shires.csrs.table import PIPELINED, rule_of
from shires.hints import strays
from shires.ir.function import LIKELY, UNLIKELY, IrFunction
from shires.ir.types import Type, bit, i64, u8, u32, u64
from shires.ir.values import Value, where
from shires.isa import Decoded, decode
from shires.isa.costs import Cost
from shires.timing import accesses, fetch, system
from shires.timing.accesses import BANK_BYTES, AccessKind
from shires.timing.state import (
    FETCHED_PLACES,
    FIRST_FLOAT,
    FIRST_MASK,
    MULTIPLIER,
    Timer,
    end_timed_turn,
)
from shires.translate.csrs import CsrEmitter, arguments_for
from shires.translate.effects import effects_of
from shires.translate.emitter import MASKS, TranslationOptions
from shires.translate.hart import HartEmitter
from shires.translate.memory import MemoryEmitter, hint_for
from shires.translate.registers import Register, Registers

# A turn may end inside a block after this many, since their misses can take longer than any turn.
MOST_ACCESSES = 32
FETCH_BYTES = 32


def costs_in_code(chip: Config) -> dict[str, int]:
    """Return the figures of the chip that timed code has built in."""
    names = {"taken_branch", *(name for cost in Cost for name in cost.value)}
    return {name: value for name, value in in_instants(chip).items() if name in names}


def cost_of(decoded: Decoded) -> Cost:
    """That of a CSR instruction depends on its register, and on whether it writes."""
    instruction, operands = decoded.instruction, decoded.operands
    if instruction.cost is not Cost.CSR:
        return instruction.cost
    if operands["csr"] in PIPELINED:
        return Cost.ONE_SLOT
    writes = "csrrw" in instruction.mnemonic or operands.get("rs1") or operands.get("uimm")
    return Cost.CSR_WRITE if writes else Cost.CSR


def _numbers(registers: set[Register]) -> set[int]:
    return {each.number + FIRST_FLOAT * (each.file == "f") for each in registers - {MASKS}}


def _registers_of(bits: int, operands: dict[str, int]) -> tuple[set[int], set[int]]:
    """Return the registers that it reads and those that it writes, by their scoreboard numbers."""
    inputs, outputs, _ = effects_of(bits)
    read = _numbers(inputs) | {FIRST_MASK + operands[n] for n in ("ms1", "ms2") if n in operands}
    written = _numbers(outputs) | (
        {FIRST_MASK + operands.get("md", 0)} if MASKS in outputs else set()
    )
    return read | ({FIRST_MASK} if MASKS in inputs else set()), written


class TimedHart(HartEmitter):
    def __init__(
        self,
        code: IrFunction,
        registers: Registers,
        options: TranslationOptions,
        is_dead: Callable[[int, int], bool],
    ) -> None:
        super().__init__(code, registers, options, is_dead)
        self.memory, self.csrs = TimedMemory(self), TimedCsrs(self)
        assert options.timed_chip
        self._costs = costs_in_code(options.timed_chip)
        self._timer = self.field("timer").load(i64).as_pointer()
        self._now = code.variable(i64)
        self.adopt_time()
        self.arrival: Value | None = None  # when what the current instruction loads is there
        self.goes_lane_by_lane = False

    @property
    def now(self) -> Value:
        """This is when the current instruction issues."""
        return self._now.load(i64)

    @now.setter
    def now(self, value: Value) -> None:
        self._now.store(value)

    def timer(self, path: str, index: int = 0) -> Value:
        return self._timer.at(offset_of(Timer, path) + index * WORD)

    def begin_block(self, clock: Value) -> None:
        super().begin_block(clock)
        self.pace = self.timer("pace").load(i64)
        self._slots = self._multiplying = self._stalls = self._accesses = 0
        self._pieces: set[int] = set()  # of code, that it has fetched
        self._line = -1  # of code, that the hart is known to have
        # For the registers that this block has met, the count of slots by which they are ready.
        self._ready_by: dict[int, float] = {}

    def execute(self, pc: int, bits: int) -> None:
        decoded = decode(bits)
        if not decoded:
            super().execute(pc, bits)
            return
        slots, stall, latency, multiplying = self.figures_of(cost_of(decoded))
        read, written = _registers_of(bits, decoded.operands)
        if multiplying:
            written.add(MULTIPLIER)
        self.pc = pc
        self._fetch(pc)
        if decoded.instruction.access:
            self.goes_lane_by_lane = decoded.instruction.cost is Cost.LANE_BY_LANE
            self._count_accesses(LANES if self.goes_lane_by_lane else 1)
        if any(FIRST_FLOAT <= each < FIRST_MASK for each in read | written):
            self.await_floats()
        for register in sorted(read | written):
            if self._ready_by.get(register, float("inf")) > self._slots:
                self.await_register(register)
                self._ready_by[register] = 0
        self.arrival = None
        super().execute(pc, bits)
        if written and (latency or multiplying or self.arrival is not None):
            on_time = (self.now + self.pace * (slots - 1) if slots > 1 else self.now) + latency
            if multiplying:
                on_time += self.timer("multiplier_pace").load(i64) * multiplying
            # A slot takes at least a cycle, and the multiplier's at most two.
            ready_by = self._slots + slots - 1 + latency / CYCLE + 2 * multiplying
            self.note_results(written, on_time, ready_by)
        self._slots, self._stalls = self._slots + slots, self._stalls + stall
        self._multiplying += multiplying
        self.now += self.pace * slots if slots > 1 else self.pace
        if stall:
            self.now += stall

    def _fetch(self, pc: int) -> None:
        line = pc // LINE & 0xFFFF_FFFF
        self._pieces.add(pc // FETCH_BYTES)
        if line != self._line:
            self._line, held = line, self.timer("fetched").at(line % FETCHED_PLACES * u32.nbytes)
            with self.code.when(held.load(u32).ne(line), UNLIKELY):
                self.publish_time()
                self.call_lean(fetch.time_fetch, pc)
                self.adopt_time()

    def _count_accesses(self, count: int) -> None:
        if self._accesses >= MOST_ACCESSES:
            self._accesses = 0
            self.publish_time()
            self.end_turn_if_due()
        self._accesses += count

    def figures_of(self, cost: Cost) -> tuple[int, ...]:
        """They are in the order of `CostKeys`."""
        slots, *others = cost.value
        return self._costs.get(slots, 1), *(self._costs.get(key, 0) for key in others)

    def await_register(self, register: int) -> None:
        self.now = self.now.max(self.timer("ready", register).load(i64))

    def end_block(self) -> None:
        super().end_block()
        exit, issued = self.exit, self.pace * self._slots + self._stalls
        if exit and not exit.leaves_region:
            refetch = self._refetch(exit.condition)
            self.now, issued = self.now + refetch, issued + refetch
        self._add("me.issued", issued)
        self._add("slots", self._slots)
        if self._multiplying:
            self._add("multiplier_slots", self._multiplying)
        self.publish_time()
        if exit and (not isinstance(exit.target, int) or exit.target <= self.pc):
            self.end_turn_if_due()

    def _add(self, path: str, more: Value | int) -> None:
        self.timer(path).store(self.timer(path).load(i64) + more)

    def _refetch(self, condition: Value | None) -> Value:
        """Return what a branch costs. The front end has asked for one piece of code too many."""
        last, pieces = self.timer("last_jump").load(i64), len(self._pieces) + 1
        at_port = last + self.timer("fetch_pace").load(i64) * pieces
        target = at_port.max(self.now + self._costs["taken_branch"])
        is_taken = self.constant(bit, 1) if condition is None else condition
        self.timer("last_jump").store(where(is_taken, target, last))
        return where(is_taken, target - self.now, 0)

    def end_turn_if_due(self) -> None:
        with self.code.when(self.now >= self.timer("me.deadline").load(i64), UNLIKELY):
            self.call(end_timed_turn)

    def time(self, routine: Callable[..., Any], *arguments: Value | int) -> Value:
        """Call a routine that may make the hart wait."""
        self.publish_time()
        result = self.call(routine, *arguments)
        self.adopt_time()
        return result

    def publish_time(self) -> None:
        self.timer("me.now").store(self.now)

    def adopt_time(self) -> None:
        self.now = self.timer("me.now").load(i64)

    def lend_floats(self) -> None:
        super().lend_floats()
        self._ready_by = {n: by for n, by in self._ready_by.items() if n < FIRST_FLOAT}

    def syscall(self, *arguments: Value) -> Value:
        self.time(system.time_system_call, arguments[0])
        result = super().syscall(*arguments)
        self.adopt_time()
        return result

    def note_results(self, written: set[int], on_time: Value, ready_by: float) -> None:
        """They come on time, unless their line is late."""
        ready = on_time
        if self.arrival is not None:
            ready, ready_by = on_time.max(self.arrival), float("inf")
        for register in written:
            self.timer("ready", register).store(ready)
            self._ready_by[register] = ready_by


class TimedCsrs(CsrEmitter):
    _h: TimedHart

    def read(self, csr: int) -> Value:
        value = super().read(csr)
        if not (time_read := rule_of(csr).time_read):
            return value
        result = self._h.time(time_read, *arguments_for(time_read, csr=csr, value=value))
        return result if entry_of(time_read).result else value

    def write(self, csr: int, value: Value, x31: Value, old: Value) -> Value:
        h, rule = self._h, rule_of(csr)
        offered: dict[str, Value | int] = {"csr": csr, "value": value, "x31": x31}
        if rule.time_before_write:
            h.time(rule.time_before_write, *arguments_for(rule.time_before_write, **offered))
        h.publish_time()
        if rule.may_end_turn:
            h.end_turn_if_due()
        result = super().write(csr, value, x31, old)
        if rule.time_write:
            h.call(rule.time_write, *arguments_for(rule.time_write, **offered, result=result))
        h.adopt_time()
        return result


class TimedMemory(MemoryEmitter):
    _h: TimedHart

    def load(self, type: Type, rs1: int, imm: int, mask: Value | None = None) -> Value:
        self._h.publish_time()
        value = super().load(type, rs1, imm, mask)
        self._time_plain(self._h.x[rs1] + imm, type.nbytes, AccessKind.LOAD)
        return value

    def store(self, value: Value, rs1: int, imm: int, mask: Value | None = None) -> None:
        self._h.publish_time()
        super().store(value, rs1, imm, mask)
        self._time_plain(self._h.x[rs1] + imm, value.type.nbytes, AccessKind.STORE)

    def gather(self, scope: Scope, size: int, base: Value, offsets: Value) -> Value:
        self._h.publish_time()
        value = super().gather(scope, size, base, offsets)
        self._time_lanes(scope, base, offsets, AccessKind.LOAD)
        return value

    def scatter(self, scope: Scope, size: int, base: Value, offsets: Value, data: Value) -> None:
        self._h.publish_time()
        super().scatter(scope, size, base, offsets, data)
        self._time_lanes(scope, base, offsets, AccessKind.STORE)

    def packed_atomic(
        self, scope: Scope, operation: Atomic, base: Value, offsets: Value, data: Value
    ) -> Value:
        self._time_lanes(scope, base, offsets, AccessKind.POSTED_ATOMIC)
        return super().packed_atomic(scope, operation, base, offsets, data)

    def load_past_l1(self, scope: Scope, address: Value) -> Value:
        value = super().load_past_l1(scope, address)
        self._h.arrival = self._h.time(accesses.time_bypass, scope, address, AccessKind.LOAD)
        return value

    def store_past_l1(self, scope: Scope, address: Value, value: Value) -> None:
        self._h.time(accesses.time_bypass, scope, address, AccessKind.STORE)
        super().store_past_l1(scope, address, value)

    def atomic(
        self,
        scope: Scope,
        operation: Atomic,
        size: int,
        address: Value,
        operand: Value,
        expected: Value,
        rd: int,
    ) -> Value:
        h = self._h
        use = AccessKind.POSTED_ATOMIC if h.drops_result(rd) else AccessKind.ATOMIC
        h.arrival = h.time(accesses.time_bypass, scope, address, use)
        return super().atomic(scope, operation, size, address, operand, expected, rd)

    def fence(self) -> None:
        h = self._h
        h.publish_time()
        is_far = (h.timer("me.far_events").load(i64) & 1 << FENCE).ne(0)
        with h.code.when(is_far | (h.timer("me.events", FENCE).load(i64) > h.now)):
            h.call(accesses.time_fence)
        super().fence()
        h.adopt_time()

    def _time_plain(self, address: Value, size: int, use: AccessKind) -> None:
        h, arrival = self._h, self._h.code.variable(i64)
        hint = hint_for(h, address)

        def slowly() -> None:
            arrival.store(h.call_in_spin(accesses.time_plain, address, size, use, hint))
            h.adopt_time()

        if h.options.is_optimised:
            offset = address.u64 - h.timer("lines").at(hint).load(u64)
            arrival.store(h.timer("quiet_from").at(hint).load(i64))
            is_plain_hit = (offset <= LINE - size) & (arrival.load(i64) <= h.now)
            if size > BANK_BYTES:
                is_plain_hit &= (offset & BANK_BYTES - 1).eq(0)
            with h.code.either(is_plain_hit, LIKELY) as otherwise:
                if use == AccessKind.STORE:
                    h.timer("dirty").at(hint).store(h.constant(i64, 1))
                otherwise()
                slowly()
        else:
            slowly()
        h.arrival = arrival.load(i64)

    def _time_lanes(self, scope: Scope, base: Value, offsets: Value, use: AccessKind) -> None:
        h, arrival = self._h, self._h.code.variable(i64)
        if not h.goes_lane_by_lane and scope == Scope.PLAIN:
            self._time_plain(base, 1, use)  # it stays in one block, and is one access
            return

        def slowly() -> None:
            h.field("offsets").store(offsets)
            arrival.store(h.time(accesses.time_lanes, scope, base, h.m[0].view(u8), use))

        if scope == Scope.PLAIN and use == AccessKind.LOAD and h.options.is_optimised:
            line = base + offsets.lane(0).i32.i64 & -LINE
            hint, within = hint_for(h, line), offsets.i32.i64 + (base - line)
            arrival.store(h.timer("quiet_from").at(hint).load(i64))
            hits = ~(strays(within, 1) & h.m[0]).any() & (arrival.load(i64) <= h.now)
            for tags in h.timer("lines"), h.field("port.own_l1.read_tags"):
                hits &= tags.at(hint).load(i64).eq(line)
            with h.code.when(~hits, UNLIKELY):
                slowly()
        else:
            slowly()
        h.arrival = arrival.load(i64)
