"""Works out from machine code where each function keeps its return address.

Kernels are often built without DWARF's tables for this, and a loaded image has none.
"""

from __future__ import annotations

import bisect
import itertools
from collections import deque
from typing import NamedTuple

import numpy as np

from shires.isa import expand, size_of
from shires.state import FP, RA, SP
from shires.translate.regions import Text

# A register's value is followed while it is a constant, or this much plus its distance from the
# frame's top.
_TOP = 1 << 62
_NEAR_TOP = range(_TOP - (1 << 32), _TOP + (1 << 32))


class Rule(NamedTuple):
    """`FrameRule` explains the fields."""

    base: int
    size: int
    ra_slot: int
    fp_slot: int


class _Frame(NamedTuple):
    """These are distances from the frame's top. None is unknown, and a slot of 0 is not in use."""

    sp: int | None = 0
    fp: int | None = None
    ra_slot: int = 0
    fp_slot: int = 0
    has_called: bool = False

    @property
    def rule(self) -> Rule:
        base, distance = (FP, self.fp) if self.fp == 0 or self.sp is None else (SP, self.sp)
        if distance is None or (self.has_called and not self.ra_slot):
            return Rule(0, 0, 0, 0)
        return Rule(base, -distance, self.ra_slot, self.fp_slot)


def jump_target(text: Text, pc: int, bits: int) -> int | None:
    """Where a branch or a jump leads, unless that is computed. A far one follows an auipc."""
    mnemonic, operands = expand(bits)
    if mnemonic == "jalr":
        before, upper = expand(text.fetch(pc - 4) or 0)
        if before == "auipc" and upper["rd"] == operands["rs1"]:
            return pc - 4 + (upper["imm"] << 12) + operands["imm"]
    return pc + operands["offset"] if "offset" in operands else None


def is_call(bits: int) -> bool:
    mnemonic, operands = expand(bits)
    return mnemonic in ("jal", "jalr") and operands["rd"] == RA


def _result(mnemonic: str, operands: dict[str, int], values: dict[int, int]) -> int | None:
    first, second = values.get(operands.get("rs1", 0)), values.get(operands.get("rs2", 0))
    if first is None or second is None:
        return None
    if mnemonic in ("addi", "addiw", "add"):
        return first + second + operands.get("imm", 0)
    if mnemonic == "sub":
        return first - second
    return operands["imm"] << 12 if mnemonic == "lui" else None


def _distance(value: int | None) -> int | None:
    return value - _TOP if value is not None and value in _NEAR_TOP else None


class _Analysis:
    def __init__(self, text: Text) -> None:
        self._text, self._code = text, dict(text.instructions)
        self.frames: dict[int, _Frame] = {}  # before each instruction
        calls = (jump_target(text, *each) for each in text.instructions if is_call(each[1]))
        self._starts = {each for each in calls if each is not None}
        self._switches: dict[int, _Frame] = {}  # by the number of the function
        self._ordered_starts = sorted(self._starts)
        for pc in self._ordered_starts:
            self._follow(pc, _Frame())
        for pc, bits in text.instructions:
            if pc not in self.frames:
                # Only a pointer leads here: to a case of a switch, or to a function.
                is_prologue = expand(bits)[1].get("rd") == SP and expand(bits)[1].get("imm", 0) < 0
                switch = None if is_prologue else self._switches.get(self._function_of(pc))
                self._follow(pc, switch or _Frame())

    def _function_of(self, pc: int) -> int:
        return bisect.bisect(self._ordered_starts, pc)

    def _follow(self, start: int, first: _Frame) -> None:
        # What follows a call comes last, because the call may never return.
        pending = deque([(start, first)])
        while pending:
            pc, frame = pending.popleft()
            pointers = {SP: frame.sp, FP: frame.fp}.items()
            values = {0: 0} | {name: _TOP + at for name, at in pointers if at is not None}
            while pc in self._code and pc not in self.frames:
                if pc in self._starts and pc != start:
                    break
                self.frames[pc], bits = frame, self._code[pc]
                mnemonic, operands = expand(bits)
                if is_call(bits):
                    pending.append((pc + size_of(bits), frame._replace(has_called=True)))
                    break
                if "offset" in operands or mnemonic == "jalr":
                    pending.extendleft(self._jump(pc, bits, frame))
                    if mnemonic in ("jal", "jalr"):
                        break
                frame = _after(frame, mnemonic, operands, values)
                pc += size_of(bits)

    def _jump(self, pc: int, bits: int, frame: _Frame) -> list[tuple[int, _Frame]]:
        target = jump_target(self._text, pc, bits)
        if frame.sp == 0 and frame.ra_slot:
            frame = _Frame()  # the epilogue is over, as before a tail call
        if target is None and frame.sp != 0:
            self._switches[self._function_of(pc)] = frame
        return [] if target is None else [(target, frame)]


def _after(
    frame: _Frame, mnemonic: str, operands: dict[str, int], values: dict[int, int]
) -> _Frame:
    """A slot stays in use through the epilogue, because registers are only stored by the block."""
    if mnemonic == "sd" and (base := _distance(values.get(operands["rs1"]))) is not None:
        if operands["rs2"] == RA and not frame.ra_slot and not frame.has_called:
            return frame._replace(ra_slot=base + operands["imm"])
        if operands["rs2"] == FP and not frame.fp_slot:
            return frame._replace(fp_slot=base + operands["imm"])
    if rd := operands.get("rd"):
        if (result := _result(mnemonic, operands, values)) is None:
            values.pop(rd, None)
        else:
            values[rd] = result
        if rd in (SP, FP):
            return frame._replace(sp=_distance(values.get(SP)), fp=_distance(values.get(FP)))
    return frame


class RuleTable:
    """The rules of a kernel. Its words are `FrameRules`."""

    def __init__(self, packed: bytes) -> None:
        self.words = np.frombuffer(packed, np.int64)
        self._rows = self.words[1:].reshape(-1, 1 + len(Rule._fields))

    def at(self, pc: int) -> Rule:
        return Rule(*self._rows[self._rows[:, 0].searchsorted(pc, "right") - 1, 1:].tolist())


def pack_rules(text: Text) -> bytes:
    frames = sorted(_Analysis(text).frames.items())
    runs = (next(run) for _, run in itertools.groupby(frames, lambda each: each[1]))
    rows = [(0, *Rule(0, 0, 0, 0)), *((pc, *frame.rule) for pc, frame in runs)]
    return np.array([len(rows), *itertools.chain(*rows)], np.int64).tobytes()
