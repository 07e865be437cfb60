"""Code for memory accesses. Optimised code tries the L1 slot that the access used last time."""

from __future__ import annotations

from collections.abc import Callable

from memsys.access import Atomic, Scope
from memsys.addresses import LINE
from memsys.cache import bypass
from memsys.transport import requests
from shires import accesses
from shires.ir.function import LIKELY
from shires.ir.types import LANES, Type, i64, u8, u32, u64, vector
from shires.ir.values import Value, where
from shires.state import HINTS
from shires.translate.emitter import Emitter


def _pick_words(line: Value, numbers: Value) -> Value:
    """LLVM turns this pattern into one permute."""
    code, result = line.code, f"{vector} poison"
    for lane in range(LANES):
        word = code.emit(u32, f"extractelement {line}, {numbers.lane(lane)}")
        picked = code.emit(vector, f"insertelement {result}, {word}, i32 {lane}")
        result = str(picked)
    return picked


class _HintedSlot:
    """The L1 slot that an access used last time, in which it expects its line again."""

    def __init__(self, h: Emitter, tags: str, address: Value) -> None:
        self._h = h
        self._hint = h.field("hints").at(h.pc >> 1 & HINTS - 1).load(u8).u64
        self.offset = address.u64 - h.field(f"port.own_l1.{tags}").at(self._hint).load(u64)

    def use(self) -> Value:
        """Mark the slot as the most recently used, and return a pointer to its data."""
        self._h.field("port.own_l1.stamps").at(self._hint).store(self._h.clock)
        return self._h.field("port.own_l1.data").at(self._hint << 3)


class MemoryEmitter:
    def __init__(self, hart: Emitter) -> None:
        self._h = hart

    def load(self, type: Type, rs1: int, imm: int, mask: Value | None = None) -> Value:
        h, address = self._h, self._h.x[rs1] + imm
        routine = accesses.load if mask is None else accesses.load_masked

        def slowly() -> Value:
            return self._call_slow_path(routine, address, type, mask).as_pointer().load(type)

        if not h.options.is_optimised:
            return slowly()
        slot, result = _HintedSlot(h, "read_tags", address), h.code.variable(type)
        with h.code.either(self._hits(slot, type, mask), LIKELY) as otherwise:
            result.store(slot.use().at(slot.offset).load(type))
            otherwise()
            result.store(slowly())
        return result.load(type)

    def store(self, value: Value, rs1: int, imm: int, mask: Value | None = None) -> None:
        h, address = self._h, self._h.x[rs1] + imm
        routine = accesses.store if mask is None else accesses.store_masked

        def slowly() -> None:
            h.field("lanes").store(value)
            self._call_slow_path(routine, address, value.type, mask)

        if not h.options.is_optimised:
            slowly()
            return
        slot = _HintedSlot(h, "write_tags", address)
        with h.code.either(self._hits(slot, value.type, mask), LIKELY) as otherwise:
            target = slot.use().at(slot.offset)
            target.store(value if mask is None else where(mask, value, target.load(value.type)))
            otherwise()
            slowly()

    def gather(self, scope: Scope, size: int, base: Value, offsets: Value) -> Value:
        h, mask, result = self._h, self._h.m[0], self._h.code.variable(vector)

        def slowly() -> None:
            h.field("offsets").store(offsets)
            if scope == Scope.PLAIN:
                h.call(accesses.gather, size, base, mask.view(u8))
            else:
                h.call(accesses.gather_past_l1, scope, size, base, mask.view(u8))
            result.store(h.field("lanes").load(vector))

        if scope == Scope.PLAIN and h.options.is_optimised:
            slot = _HintedSlot(h, "read_tags", base)
            within = offsets.i32.i64.u64 + slot.offset
            strays = (within & ~(LINE - size)).ne(0) & mask
            with h.code.either(~strays.any() & mask.any(), LIKELY) as otherwise:
                line = slot.use().load(u32.times(LINE // 4))
                words = _pick_words(line, within.u32 >> 2 & 15)
                result.store(words >> (within.u32 & 4 - size) * 8)
                otherwise()
                slowly()
        else:
            slowly()
        unused = 32 - 8 * size
        return (result.load(vector).i32 << unused >> unused).u32

    def scatter(self, scope: Scope, size: int, base: Value, offsets: Value, data: Value) -> None:
        self._with_lanes(accesses.scatter, scope, size, base, offsets, data)

    def packed_atomic(
        self, scope: Scope, operation: Atomic, base: Value, offsets: Value, data: Value
    ) -> Value:
        self._with_lanes(accesses.packed_atomic, scope, operation, base, offsets, data)
        return self._h.field("lanes").load(vector)

    def load_past_l1(self, scope: Scope, address: Value) -> Value:
        self._h.call(accesses.load_past_l1, scope, address, self._h.m[0].view(u8))
        return self._h.field("lanes").load(vector)

    def store_past_l1(self, scope: Scope, address: Value, value: Value) -> None:
        self._h.field("lanes").store(value)
        self._h.call(accesses.store_past_l1, scope, address, value.type.nbytes)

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
        is_posted = scope == Scope.GLOBAL and h.drops_result(rd)
        return h.call_in_spin(
            bypass.atomic, scope, operation, size, address, operand, expected, is_posted
        )

    def fence(self) -> None:
        h = self._h
        owed = h.field("port.store_homes").load(i64) | h.field("port.owes_fence").load(i64)
        with h.code.when(owed.ne(0)):
            h.call_in_spin(requests.fence)

    @staticmethod
    def _hits(slot: _HintedSlot, type: Type, mask: Value | None) -> Value:
        fits = slot.offset <= LINE - type.nbytes
        return fits if mask is None else fits & mask.any()

    def _call_slow_path(
        self, routine: Callable[..., object], address: Value, type: Type, mask: Value | None
    ) -> Value:
        h, lanes = self._h, [] if mask is None else [mask.view(u8)]
        return h.call_lean(routine, address, h.clock, h.pc << 8 | type.nbytes, *lanes)

    def _with_lanes(
        self,
        routine: Callable[..., object],
        scope: Scope,
        detail: int,
        base: Value,
        offsets: Value,
        data: Value,
    ) -> None:
        h = self._h
        h.field("offsets").store(offsets)
        h.field("lanes").store(data)
        h.call(routine, scope, detail, base, h.m[0].view(u8))
