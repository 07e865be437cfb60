"""Code for memory accesses. Optimised code first tries the L1 slot that a hint names."""

from __future__ import annotations

from collections.abc import Callable

from memsys.access import Atomic, Scope
from memsys.addresses import LINE
from memsys.cache import bypass
from memsys.transport import requests
from noc.native.routines import entry_of
from shires import accesses
from shires.hints import gather_in_line, hint_index, strays
from shires.ir.function import LIKELY
from shires.ir.types import Type, i64, u8, u64, vector
from shires.ir.values import Value, where
from shires.translate.emitter import Emitter


def hint_for(h: Emitter, address: Value) -> Value:
    """Return 8 times the slot in which the address's line is likely to be."""
    index = entry_of(hint_index).source
    assert callable(index)
    return h.field("hints").at(index(address.u64)).load(u8).u64


class _HintedSlot:
    def __init__(self, h: Emitter, tags: str, address: Value) -> None:
        self._h, self._hint = h, hint_for(h, address)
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
        mask = None if h.options.has_all_lanes else mask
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
        mask = None if h.options.has_all_lanes else mask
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
            line = base + offsets.lane(0).i32.i64 & -LINE
            slot, within = _HintedSlot(h, "read_tags", line), offsets.i32.i64 + (base - line)
            hits = slot.offset.eq(0) & ~(strays(within, size) & mask).any() & mask.any()
            with h.code.either(hits, LIKELY) as otherwise:
                result.store(gather_in_line(slot.use(), within))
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
