"""Random instances of the table's instructions, as assembly text."""

import re

from shires.isa import INSTRUCTIONS, decode
from tests.shires.reference.interpreter import MEANINGS, ROUNDING_MODES

FREE_REGISTERS = [n for n in range(32) if n not in (3, 4)]
READ_WRITE_CSRS = ["fflags", "frm", "fcsr", "tensor_mask"]


def family(name):
    """The table's instructions that one module of the reference defines."""
    modelled = INSTRUCTIONS.keys() & MEANINGS.keys()
    return sorted(each for each in modelled if MEANINGS[each].__module__.endswith(name))


def random_value(rng, field):
    if field.kind == "rounding":
        return int(rng.choice(list(ROUNDING_MODES.values())))
    bits = int(rng.integers(1 << 32))
    if field.kind in "xfm":
        return field.decode(bits)
    top = field.encode(1 << field.width - 1)
    return field.decode(int(rng.choice([bits, bits, bits, bits, 0, -1, top, ~top])))


def random_fields(rng, name, **fixed):
    """Valid operands that spare x3 and x4. Now and then two of them name the same register."""
    instruction = INSTRUCTIONS[name]
    kinds = {key: field.kind for key, field in instruction.fields.items()}
    while True:
        values = {key: random_value(rng, field) for key, field in instruction.fields.items()}
        for key, other in zip(kinds, rng.permutation(list(kinds)), strict=True):
            if kinds[key] == kinds[other] and rng.random() < 0.2:
                values[key] = values[other]
        spares = all(values[key] in FREE_REGISTERS for key in kinds if kinds[key] == "x")
        if spares and decode(instruction.encode(**values)) == (instruction, values):
            return values | {key: value for key, value in fixed.items() if key in values}


def spell(name, values):
    """Text for an instruction. A CSR or a jump's target is given as text already."""
    instruction = INSTRUCTIONS[name]

    def operand(word):
        if word[0] == "sp":
            return "x2"
        value, kind = values[word[0]], instruction.fields[word[0]].kind
        if kind == "rounding":
            return next(mode for mode, code in ROUNDING_MODES.items() if code == value)
        if name.endswith(("lui", "auipc")):
            value %= 1 << 20
        return f"{kind if kind in 'xfm' else ''}{value}"

    return f"{name} {re.sub(r'[a-z0-9]+', operand, ', '.join(instruction.operands))}"
