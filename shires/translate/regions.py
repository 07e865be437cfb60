"""Cuts a kernel's code into regions, which are translated one at a time."""

from __future__ import annotations

import bisect
import functools
import itertools
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from shires.csrs.table import rule_of
from shires.isa import decode, size_of

# LLVM's time grows faster than a function's size, and leaving a region costs little.
SHORTEST, LONGEST = 80, 400
LOOP_WEIGHT = 64
JUMPS = {"jal", "jalr", "c.j", "c.jr", "c.jalr"}


class Region(NamedTuple):
    instructions: dict[int, int]  # pc: bits
    entries: list[int]

    @property
    def after_m0_writes(self) -> list[int]:
        """These pcs follow an instruction that may change which lanes are active."""
        ends = (pc + size_of(bits) for pc, bits in self.instructions.items() if _writes_m0(bits))
        return [pc for pc in ends if pc in self.instructions]

    def for_any_lanes(self) -> Region:
        """Code for all lanes hands over to this, wherever some go off."""
        return self._replace(entries=list(dict.fromkeys(self.entries + self.after_m0_writes)))


def target_of(pc: int, bits: int) -> int | None:
    decoded = decode(bits)
    return pc + decoded.operands["offset"] if decoded and "offset" in decoded.operands else None


def csr_of(bits: int) -> int | None:
    decoded = decode(bits)
    return decoded.operands.get("csr") if decoded else None


def _writes_m0(bits: int) -> bool:
    decoded = decode(bits)
    return decoded is not None and (
        decoded.operands.get("md") == 0 or decoded.instruction.mnemonic == "mova.m.x"
    )


def _always_leaves(bits: int) -> bool:
    decoded = decode(bits)
    is_jump = decoded is not None and decoded.instruction.mnemonic in JUMPS
    return is_jump or rule_of(csr_of(bits)).sets_rounding


class Text:
    """The executable sections of a kernel, at the addresses where they are loaded."""

    def __init__(self, sections: Sequence[tuple[int, bytes]]) -> None:
        self.sections = sections

    def fetch(self, pc: int) -> int | None:
        for start, data in self.sections:
            if start <= pc < start + len(data):
                bits = int.from_bytes(data[pc - start : pc - start + 4], "little")
                return bits & (1 << 8 * size_of(bits)) - 1
        return None

    def region_at(self, pc: int, *, has_all_lanes: bool = True) -> Region:
        """Return a region that can be entered at `pc`."""
        starts, regions = self._regions
        region = regions[bisect.bisect(starts, pc) - 1]
        if pc in (region if has_all_lanes else region.for_any_lanes()).entries:
            return region
        # Only a computed jump leads here.
        return Region(dict(itertools.islice(self._sweep(pc), SHORTEST)), [pc])

    def block_before(self, pc: int) -> list[tuple[int, int]]:
        """Return the instructions that come before this one in its block."""
        index = bisect.bisect_left(self.instructions, (pc, 0))
        start = index
        while (
            0 < start < len(self.instructions) and self.instructions[start][0] not in self._leaders
        ):
            start -= 1
        return self.instructions[start:index]

    @functools.cached_property
    def _leaders(self) -> set[int]:
        leaders = {pc for region in self._regions[1] for pc in region.entries}
        for pc, bits in self.instructions:
            if (target := target_of(pc, bits)) is not None:
                leaders |= {target, pc + size_of(bits)}
        return leaders

    def _sweep(self, pc: int, end: int = 1 << 64) -> Iterator[tuple[int, int]]:
        while pc < end and (bits := self.fetch(pc)) is not None:
            yield pc, bits
            pc += size_of(bits)

    @functools.cached_property
    def instructions(self) -> list[tuple[int, int]]:
        """These are the pc and the bits of each instruction."""
        sweeps = (self._sweep(start, start + len(data)) for start, data in self.sections)
        return list(itertools.chain(*sweeps))

    @functools.cached_property
    def _regions(self) -> tuple[list[int], list[Region]]:
        code = self.instructions
        index_of = {pc: index for index, (pc, _) in enumerate(code)}
        jumps = [
            (index, index_of[target])
            for index, (pc, bits) in enumerate(code)
            if (target := target_of(pc, bits)) in index_of
        ]
        cuts = _cuts(code, jumps)
        entries = {
            *cuts,
            *(index + 1 for index, (_, bits) in enumerate(code) if _always_leaves(bits)),
        }
        for source, target in jumps:
            # A turn may end at a backward jump, and go on from its target.
            if target <= source or bisect.bisect(cuts, source) != bisect.bisect(cuts, target):
                entries.add(target)
        regions = [
            Region(dict(code[start:end]), [code[n][0] for n in range(start, end) if n in entries])
            for start, end in itertools.pairwise(cuts)
        ]
        return [code[cut][0] for cut in cuts[:-1]], regions


def _cuts(code: list[tuple[int, int]], jumps: list[tuple[int, int]]) -> list[int]:
    """Return indices that split the code where it breaks the fewest loops and branches."""
    steps = [0] * (len(code) + 1)
    for source, target in jumps:
        low, high = sorted((source, target))
        if high - low < LONGEST:
            weight = LOOP_WEIGHT if target <= source else 1
            steps[low + 1] += weight
            steps[high + 1] -= weight
    costs = list(itertools.accumulate(steps))
    cuts = [0]
    while len(code) - cuts[-1] > LONGEST // 2:
        choices = range(cuts[-1] + SHORTEST, min(cuts[-1] + LONGEST, len(code)) + 1)
        cuts.append(min(choices, key=lambda n: costs[n] + (not _always_leaves(code[n - 1][1]))))
    return cuts if cuts[-1] == len(code) else [*cuts, len(code)]
