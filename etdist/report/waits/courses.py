"""Follows a stopped hart down every way that it can go while memory stays as it is.

This is abstract interpretation. A value is a number or unknown. Where ways meet, what differs
becomes unknown, so a counter or a random number soon is. A branch on an unknown goes both ways.
"""

from collections import defaultdict
from collections.abc import Callable, Hashable
from dataclasses import dataclass, field
from itertools import chain
from typing import NamedTuple

from etdist.report.stopped import StoppedJob, value_in
from memsys.access import Atomic, Level, Scope
from memsys.addresses import LINE
from memsys.atomics import combine
from memsys.state import Wait
from shires.inspection import HartReport
from shires.isa import INSTRUCTIONS, expand
from shires.isa.csrs import Csr
from shires.state import RA, SP
from shires.tensor.rows import line_address
from shires.translate.effects import effects_of
from shires.translate.evaluation import evaluate
from shires.translate.registers import Register

MOST_STEPS = 8000
MOST_ATTEMPTS = 4
MOST_SLOTS = 64  # a loop that stores to more is at work
WORD_MASK = (1 << 64) - 1
CACHE_OPERATIONS = (Csr.EVICT_VA, Csr.FLUSH_VA, Csr.PREFETCH_VA)
# The floats and masks are never followed, so these move only unknown bytes.
FLOAT_ACCESSES = {"flw": 4, "fsw": 4, "flq2": 32, "fsq2": 32}


Slot = tuple[int, int]  # a place and a size
Variable = int | Slot  # a register's number, or a slot


class Unknown(frozenset[Variable]):
    """It holds the variables whose differing values it comes from."""


Word = int | Unknown
UNKNOWN = Unknown()


class Access(NamedTuple):
    place: int
    size: int
    scope: Scope
    value: int | None  # unsigned

    @property
    def slot(self) -> Slot:
        return self.place, self.size

    def overlaps(self, place: int, size: int) -> bool:
        return -size < place - self.place < self.size


@dataclass
class Course:
    """All that a hart does, on every way round the loop that it never leaves."""

    hart: HartReport
    ways: dict[int, set[int]] = field(default_factory=lambda: defaultdict(set))  # from each pc
    reads: dict[Access, None] = field(default_factory=dict)  # whose values it relied on
    rereads: set[Access] = field(default_factory=set)  # of what it had stored itself
    writes: set[Access] = field(default_factory=set)
    pushed: dict[int, int] = field(default_factory=dict)  # how far it writes each line back
    dropped: dict[int, int] = field(default_factory=dict)  # and how far it evicts it


# Is given a read with the value that memory has. It returns the value to assume, if any.
Assume = Callable[[Access], int | None]


class _Escape(Exception):
    """The hart may leave its loop, or do what cannot be followed."""

    def __init__(self, culprit: Unknown = UNKNOWN) -> None:
        self.culprit = culprit


def _known(word: Word) -> int:
    if isinstance(word, Unknown):
        raise _Escape(word)
    return word


def as_signed(number: int, size: int) -> int:
    sign = 1 << 8 * size - 1
    return (number & 2 * sign - 1 ^ sign) - sign


def _narrowed(word: Word, size: int) -> Word:
    return word if isinstance(word, Unknown) else word & (1 << 8 * size) - 1


def _number(word: Word) -> int | None:
    return None if isinstance(word, Unknown) else word


class _State(NamedTuple):
    x: list[Word]
    stored: dict[Slot, Word]  # by its plain stores

    def copy(self) -> "_State":
        return _State(self.x.copy(), self.stored.copy())


class _Explorer:
    def __init__(
        self, stopped: StoppedJob, hart: HartReport, assume: Assume, exact: list[Variable]
    ) -> None:
        """Ways are kept apart where they differ in one of the `exact` variables."""
        self._stopped, self._hart, self._assume, self._exact = stopped, hart, assume, exact
        self.course = Course(hart)
        self._met: dict[Hashable, _State] = {}
        self._is_repeating = False

    def explore(self, most_steps: int) -> None:
        for csr, control, x31 in self._hart.queue:
            self._operate_on_cache(csr, control, x31)
        pending, steps = [self._catch_up()], 0
        while pending:
            pc, state = pending.pop()
            while True:
                targets, steps = self._step(pc, state), steps + 1
                if steps > most_steps or len(state.stored) > MOST_SLOTS:
                    raise _Escape
                self.course.ways[pc].update(targets)
                if len(targets) > 1 or targets[0] <= pc:
                    break
                pc = targets[0]
            pending += [(each, met) for each in targets if (met := self._meet(each, state))]
        if not self._always_returns():
            raise _Escape

    def _catch_up(self) -> tuple[int, _State]:
        """The registers are those at the start of its block, so repeat what it has done of that."""
        hart, text = self._hart, self._stopped.text
        state, done = _State(list(hart.x), {}), text.block_before(hart.pc)
        for _, bits in done:
            mnemonic, operands = expand(bits)
            if Register("masks") in effects_of(bits).outputs:  # some translations end a block there
                raise _Escape
            if operands.get("rd") == SP:  # which is always up to date
                if mnemonic != "addi" or operands["rs1"] != SP:
                    raise _Escape
                state.x[SP] = _known(state.x[SP]) - operands["imm"]
        self._is_repeating = True
        for pc, _ in done:
            self._step(pc, state)
        # Its atomic has taken effect, or is on its way.
        pc = self._step(hart.pc, state)[0] if hart.waits_for == Wait.REPLY else hart.pc
        self._is_repeating = False
        return pc, state

    def _always_returns(self) -> bool:
        sources = defaultdict(list)
        for pc, targets in self.course.ways.items():
            for target in targets:
                sources[target].append(pc)
        pending = [self._hart.pc]
        while pending:
            pending += sources.pop(pending.pop(), [])
        return not sources

    def _meet(self, pc: int, state: _State) -> _State | None:
        """What holds on every way to this point so far, or None if that is nothing new."""
        exact = (state.x[n] if isinstance(n, int) else state.stored.get(n) for n in self._exact)
        key = pc, *exact
        if key not in self._met:
            self._met[key] = state.copy()
            return state.copy()
        met, is_new = self._met[key], False
        for number, (old, new) in enumerate(zip(met.x, state.x, strict=True)):
            if old != new and not isinstance(old, Unknown):
                met.x[number], is_new = new if isinstance(new, Unknown) else Unknown([number]), True
        for slot in met.stored.keys() | state.stored.keys():
            old, new = self._read_plainly(met, *slot), self._read_plainly(state, *slot)
            if old != new and not isinstance(old, Unknown):
                met.stored[slot], is_new = (
                    new if isinstance(new, Unknown) else Unknown([slot]),
                    True,
                )
        return met.copy() if is_new else None

    def _step(self, pc: int, state: _State) -> list[int]:
        """Run one instruction, and return where the hart may go."""
        bits = self._stopped.text.fetch(pc) or 0
        (mnemonic, operands), (inputs, outputs, distances) = expand(bits), effects_of(bits)
        if distances == [] or mnemonic == "ecall":
            raise _Escape
        first, second = state.x[operands.get("rs1", 0)], state.x[operands.get("rs2", 0)]
        result: Word = UNKNOWN
        targets = [pc + each for each in distances or ()]
        if INSTRUCTIONS[mnemonic].access:
            result = self._access(mnemonic, operands, state)
        elif "csr" in operands:
            result = self._use_csr(mnemonic, operands, state)
        elif isinstance(first, Unknown) or isinstance(second, Unknown):
            result = Unknown(
                chain(*(each for each in (first, second) if isinstance(each, Unknown)))
            )
            if not targets:
                raise _Escape(result)
        elif mnemonic != "fence" and all(each.file == "x" for each in inputs | outputs):
            result, *targets = evaluate(pc, bits, first, second)
        if rd := operands.get("rd"):
            state.x[rd] = result
        return targets

    def _place(self, address: int, size: int) -> int:
        place = self._stopped.place_for(self._hart, address)
        if place < 0 or place % LINE + size > LINE:
            raise _Escape
        return place

    def _access(self, mnemonic: str, operands: dict[str, int], state: _State) -> Word:
        access = INSTRUCTIONS[mnemonic].access
        assert access
        if mnemonic.startswith("f") and mnemonic not in FLOAT_ACCESSES:
            raise _Escape
        size, scope = FLOAT_ACCESSES.get(mnemonic, access.size), access.scope
        place = self._place(_known(state.x[operands["rs1"]]) + operands.get("imm", 0), size)
        value = _narrowed(state.x[operands["rs2"]], size) if "rs2" in operands else UNKNOWN
        result: Word = UNKNOWN
        if access.is_atomic:
            operation = Atomic[mnemonic[3:-3].upper()]
            expected = state.x[31] if operation == Atomic.CMPSWAP else 0
            result = self._update(operation, Access(place, size, scope, None), value, expected)
        elif "rd" in operands:
            result = self._read_plainly(state, place, size)
        elif "fd" not in operands and not self._is_repeating:
            self._write(state, Access(place, size, scope, _number(value)), value)
        if isinstance(result, Unknown) or mnemonic.endswith("u"):
            return result
        return as_signed(result, size) & WORD_MASK

    def _read(self, read: Access) -> Word:
        copy = next(self._stopped.copies.on_the_way(self._hart, read.place & -LINE, read.scope))
        value = self._assume(read._replace(value=value_in(copy, read.place, read.size)))
        self.course.reads[read._replace(value=value)] = None
        return UNKNOWN if value is None else value

    def _read_plainly(self, state: _State, place: int, size: int) -> Word:
        read = Access(place, size, Scope.PLAIN, None)
        if (place, size) not in state.stored:
            return UNKNOWN if any(read.overlaps(*s) for s in state.stored) else self._read(read)
        if isinstance(word := state.stored[place, size], Unknown):
            return word
        if self._assume(read := read._replace(value=word)) is None:
            return UNKNOWN
        self.course.rereads.add(read)
        return word

    def _write(self, state: _State, write: Access, value: Word) -> None:
        self.course.writes.add(write)
        state.stored.update({slot: UNKNOWN for slot in state.stored if write.overlaps(*slot)})
        if write.scope == Scope.PLAIN:
            state.stored[write.place, write.size] = value

    def _update(self, operation: Atomic, access: Access, operand: Word, expected: Word) -> Word:
        old, new = self._read(access), None
        if operation == Atomic.SWAP:
            new = _number(operand)
        elif not any(isinstance(each, Unknown) for each in (old, operand, expected)):
            numbers = (as_signed(_known(each), access.size) for each in (old, operand, expected))
            new = _number(_narrowed(combine(operation, *numbers), access.size))
        if operand == 0 and operation in (Atomic.OR, Atomic.ADD):
            return old
        if new != old:
            self.course.writes.add(access._replace(value=new))
        # It may have made this very change, and found another value.
        return UNKNOWN if self._is_repeating else old

    def _use_csr(self, mnemonic: str, operands: dict[str, int], state: _State) -> Word:
        csr, source = operands["csr"], operands.get("rs1", operands.get("uimm"))
        if not source and not mnemonic.startswith("csrrw"):
            if csr in (Csr.HARTID, Csr.MHARTID):
                return self._hart.hart
            return self._hart.credits if csr == Csr.FCCNB else UNKNOWN
        if mnemonic == "csrrw" and csr in CACHE_OPERATIONS:
            self._operate_on_cache(csr, _known(state.x[operands["rs1"]]), state.x[31])
        elif csr != Csr.TENSOR_WAIT:
            raise _Escape
        return UNKNOWN

    def _operate_on_cache(self, csr: int, control: int, x31: Word) -> None:
        level, more_lines = control >> 58 & 3, control & 15
        if csr not in CACHE_OPERATIONS or (csr == Csr.PREFETCH_VA and level == Level.L1):
            raise _Escape
        if csr == Csr.PREFETCH_VA:
            return
        start = line_address(as_signed(control, 8))
        stride = line_address(as_signed(_known(x31), 8)) if more_lines else 0
        for line in (self._place(start + n * stride, LINE) for n in range(more_lines + 1)):
            for levels in [self.course.pushed] + [self.course.dropped] * (csr == Csr.EVICT_VA):
                levels[line] = max(level, levels.get(line, 0))


def course_of(
    stopped: StoppedJob,
    hart: HartReport,
    assume: Assume = lambda read: read.value,
    most_steps: int = MOST_STEPS,
) -> Course | None:
    """None unless the hart only ever goes round, and does nothing but use memory."""
    exact: list[Variable] = [SP, RA]
    for _ in range(MOST_ATTEMPTS):
        explorer = _Explorer(stopped, hart, assume, exact)
        try:
            explorer.explore(min(most_steps, MOST_STEPS))
        except _Escape as escape:
            # An address was lost where ways met, as in a loop over several flags.
            if not (lost := escape.culprit.difference(exact)):
                break
            exact += lost
        else:
            return explorer.course
    return None
