"""Tells instructions from the variables that may share a section or a segment with them."""

from collections.abc import Sequence

from shires.isa import decode, size_of
from shires.translate.regions import JUMPS, Text, target_of

_MAY_NOT_RETURN = {"ecall", "ebreak", "c.ebreak"}


def sure_instructions(
    code: Sequence[tuple[int, bytes]], entry: int, functions: Sequence[tuple[int, int]]
) -> list[tuple[int, int]]:
    """The functions, and what else the entry leads to, as pairs of address and size."""
    text, starts = Text(code), {address for address, _ in functions}
    sizes: dict[int, int] = {}
    pending, return_sites = [entry], set[int]()
    while pending:
        pc = pending.pop()
        bits = None if pc in sizes or pc in starts else text.fetch(pc)
        if bits is not None and (decoded := decode(bits)):
            sizes[pc] = size_of(bits)
            mnemonic, operands = decoded.instruction.mnemonic, decoded.operands
            if (target := target_of(pc, bits)) is not None:
                pending.append(target)
            elif mnemonic == "jalr" and (high := text.fetch(pc - 4)) and high & 0x7F == 0x17:
                distance = (high & ~0xFFF ^ 1 << 31) - (1 << 31)  # of the auipc in a far call
                pending.append(pc - 4 + distance + operands["imm"])
            if mnemonic not in JUMPS and mnemonic not in _MAY_NOT_RETURN:
                pending.append(pc + sizes[pc])
            elif operands.get("rd", mnemonic == "c.jalr"):
                return_sites.add(pc + sizes[pc])
        if not pending and return_sites:
            # Variables may follow the very last call, if it never returns.
            last = max(sizes)
            pending = [site for site in return_sites if site < last]
            return_sites.difference_update(pending)
    return _joined([*functions, *sizes.items()])


def _joined(spans: list[tuple[int, int]]) -> list[tuple[int, int]]:
    joined: list[tuple[int, int]] = []
    for address, size in sorted(spans):
        start, length = joined.pop() if joined and sum(joined[-1]) == address else (address, 0)
        joined.append((start, length + size))
    return joined
