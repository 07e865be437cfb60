"""Runs assembly text on many harts."""

import re
from collections import defaultdict

from tests.shires.reference import csrs, floating, integer, memory, packed  # noqa: F401
from tests.shires.reference.hart import MEANINGS, Hart
from tests.shires.reference.tensor import Blocked

ROUNDING_MODES = {"rne": 0, "rtz": 1, "rdn": 2, "rup": 3, "rmm": 4, "dyn": 7}


def parse(lines):
    """(meaning, operands, next pc) by pc. An `li` counts as one instruction."""
    names, statements, pc = dict(ROUNDING_MODES), {}, 0
    for line in lines:
        if line.endswith(":"):
            names[line[:-1]] = pc
        else:
            size = 2 if line.startswith("c.") else 4
            statements[pc] = *re.findall(r"[-.\w]+", line), pc + size
            pc += size

    def operand(word):
        number = re.fullmatch(r"[xfm]?(-?\d+)", word)
        return int(number[1]) if number else names.get(word, word)

    return {
        pc: (MEANINGS[mnemonic], [*map(operand, words)], next_pc)
        for pc, (mnemonic, *words, next_pc) in statements.items()
    }


def advance(h, code):
    """Run until the hart blocks or leaves the code."""
    while h.pc in code:
        meaning, operands, h.next_pc = code[h.pc]
        try:
            meaning(h, *operands)
        except Blocked:
            return
        h.pc = h.next_pc


def interpret(lines, data, harts):
    """The buffer after each hart has run the lines, with the buffer's address in x4."""
    code, buffer, mail = parse(lines), memory.Memory(data), defaultdict(list)
    running = [Hart(number, buffer, mail) for number in harts]
    for h in running:
        h.x[4] = buffer.START
    while running:
        before = [h.pc for h in running]
        for h in running:
            advance(h, code)
        assert before != [h.pc for h in running], "the program hangs"
        running = [h for h in running if h.pc in code]
    return bytes(buffer.data)
