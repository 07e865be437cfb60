"""Which lanes of its operands an asm statement uses. A set of lanes is a bit mask."""

from __future__ import annotations

import functools
import operator
import re
from collections import defaultdict

from etdist.toolchain import ir
from etdist.toolchain.register_use import (
    ALL_LANES,
    UNMASKED,
    Masks,
    is_branch,
    is_packed,
    masks_after,
    register_use,
    sources_and_target,
)
from etdist.toolchain.statements import FLOAT_REGISTERS, Statement, split_address, split_statements

LANES = 8
FIRST_LANE = 1


class Assembly:
    """An asm statement of the IR. Each float operand gets a register number, real or made up."""

    def __init__(self, asm: re.Match[str]) -> None:
        self.numbers = dict(FLOAT_REGISTERS)
        self.outputs: list[int | None] = []
        """The register of each member of the result."""
        self.inputs: dict[int, tuple[int, str]] = {}
        """The register and value of each float input, by operand number."""
        self.pointers: dict[str, str] = {}
        constants: dict[str, str] = {}
        arguments = iter(ir.operand_list(asm["arguments"]))
        for number, constraint in enumerate(asm["constraints"].split(",")):
            if not constraint or constraint.startswith(("~", "!")):
                continue
            name = f"${number}"
            if (register := self._register(constraint, number)) is not None:
                self.numbers[name] = register
            if constraint.startswith("=") and "*" not in constraint:
                self.outputs.append(register)
                continue
            kind, value = next(arguments)
            if register is not None:
                self.inputs[number] = register, value
            elif kind == "ptr":
                self.pointers[name] = value
            elif re.fullmatch(r"-?\d+", value):
                constants[name] = value

        text = re.sub(r"\$\{(\d+)(?::\w+)?\}", r"$\1", ir.asm_text(asm))
        text = re.sub(r"\$\d+", lambda found: constants.get(found[0], found[0]), text)
        self.statements = list(split_statements(text))
        self.is_tensor = register_use(text).is_tensor

    def _register(self, constraint: str, number: int) -> int | None:
        code = constraint.lstrip("=&%")
        if code.isdigit():
            return self.numbers.get(f"${code}")
        if code.startswith("{"):
            return FLOAT_REGISTERS.get(code.strip("{}"))
        return len(FLOAT_REGISTERS) + number if "f" in code else None

    @functools.cached_property
    def _steps(self) -> list[tuple[Statement, list[int], int | None]]:
        return [(each, *sources_and_target(each, self.numbers)) for each in self.statements]

    @functools.cached_property
    def gives_vector(self) -> bool:
        """Whether a result has upper lanes even if every input is a scalar."""
        wide = set(self.numbers.values()) - {register for register, _ in self.inputs.values()}
        for statement, sources, target in self._steps:
            if target is None:
                continue
            spreads = not sources or statement.mnemonic.startswith(("fg", "fswizz", "fpack"))
            if _is_scalar(statement) or not (spreads or wide.intersection(sources)):
                wide.discard(target)
            else:
                wide.add(target)
        return not wide.isdisjoint(self.outputs)

    @functools.cached_property
    def keeps_vectors(self) -> bool:
        """Whether a result can have the upper lanes of an input."""
        last = {target: statement for statement, _, target in self._steps}
        return any(
            register is not None and not (register in last and _is_scalar(last[register]))
            for register in self.outputs
        )

    def masks_after(self, masks: Masks) -> Masks:
        return functools.reduce(lambda now, each: masks_after(each, now), self.statements, masks)

    def demands(self, result: int, masks: Masks, scalars: set[str]) -> dict[int, int]:
        """The lanes used of each input, given those of the result, eight bits for each member.

        `scalars` are pointers to memory of which only the first word is ever read.
        """
        used: dict[int, int] = defaultdict(int)
        for index, register in enumerate(self.outputs):
            if register is not None:
                used[register] = result >> LANES * index & ALL_LANES
        before = []
        for statement in self.statements:
            before.append(masks)
            masks = masks_after(statement, masks)

        # With a branch inside, any instruction may be skipped, or come before any other.
        branches = any(map(is_branch, self.statements))
        while True:
            earlier = dict(used)
            for (statement, sources, target), masks in zip(
                reversed(self._steps), reversed(before), strict=True
            ):
                wanted = ALL_LANES if target is None else used[target]
                if self._address(statement) in scalars:
                    wanted &= FIRST_LANE
                kept, lanes = _effect(statement, wanted, masks, len(sources))
                if target is not None and not branches:
                    used[target] &= kept
                for source, each in zip(sources, lanes, strict=True):
                    used[source] |= each
            if not branches or used == earlier:
                break
        unseen = ALL_LANES if self.is_tensor else 0
        return {number: used[register] | unseen for number, (register, _) in self.inputs.items()}

    def _address(self, statement: Statement) -> str | None:
        """The pointer that a plain packed store writes through, if nothing else here uses it."""
        if statement.mnemonic not in ("fsw.ps", "fsq2") or not statement.operands:
            return None
        offset, base = split_address(statement.operands[-1]) or ("", statement.operands[-1])
        is_read_back = sum(base in each.arguments for each in self.statements) > 1
        return self.pointers.get(base) if offset in ("", "0") and not is_read_back else None


def _is_scalar(statement: Statement) -> bool:
    return statement.mnemonic.startswith(("f", "c.f")) and not is_packed(statement)


def _effect(statement: Statement, wanted: int, masks: Masks, count: int) -> tuple[int, list[int]]:
    """The lanes that the target may keep, and those of each source that the wanted ones need."""
    mnemonic = statement.mnemonic
    if _is_scalar(statement):
        return 0, [FIRST_LANE] * count
    if not is_packed(statement) or mnemonic.startswith("famo"):
        return ALL_LANES, [ALL_LANES] * count  # a macro or an .insn may do anything
    may_be_on = functools.reduce(operator.or_, masks, 0)
    may_be_off = functools.reduce(operator.or_, (~mask & ALL_LANES for mask in masks), 0)
    if mnemonic == "fcmovm.ps" and count == 2:
        return 0, [wanted & may_be_on, wanted & may_be_off]
    if mnemonic in UNMASKED:
        return 0, [wanted] * count

    lanes = wanted & may_be_on
    try:
        if mnemonic in ("fmvz.x.ps", "fmvs.x.ps"):
            lanes = 1 << int(statement.operands[-1], 0)
        elif mnemonic == "fswizz.ps":
            order = int(statement.operands[-1], 0)
            picks = (lane & 4 | order >> lane % 4 * 2 & 3 for lane in range(LANES))
            lanes = sum({1 << pick for lane, pick in enumerate(picks) if lanes >> lane & 1})
        elif mnemonic.startswith("fpack") and lanes:
            lanes = ALL_LANES
    except (ValueError, IndexError):
        lanes = ALL_LANES  # only the assembler can work out the operand
    return may_be_off, [lanes & ALL_LANES] * count
