"""The `litmus` fixture: a few operations for each hart, and the outcomes that seeds give.

Operations are those of interpreter.S. One that names a register first keeps its result there; an
atomic that names none is posted. `signal shire1` gives that hart a credit.
"""

from collections import defaultdict

import pytest

from tests.litmus.interpreter import (
    GIVE_RESULTS,
    L2,
    L3,
    LINE,
    PAGE,
    Interpreter,
    Op,
    scratchpad,
    signal,
)

# The first three are in one shire, and `sibling` shares a minion with `shire0`.
HARTS = {"shire0": 0, "sibling": 1, "neighbour": 2, "shire1": 64, "shire2": 128, "shire3": 192}
SEEDS = (None, *range(20))


class Outcomes:
    def __init__(self):
        self._seeds = defaultdict(list)

    def add(self, seed, values):
        self._seeds[tuple(values.items())].append(seed)

    def seen(self, **values):
        return any(values.items() <= set(outcome) for outcome in self._seeds)

    def of(self, name):
        """Every value that a register, or a variable at the end, has had."""
        return {dict(outcome)[name] for outcome in self._seeds}

    def with_seeds(self):
        return "\n".join(f"{dict(each)}: seeds {seeds[:5]}" for each, seeds in self._seeds.items())


def _parse(statement, variables):
    """The operation, and its register if it has one."""
    name, *operands = statement.replace(",", " ").split()
    if name == "signal":
        return signal(HARTS[operands[0]]), None
    register = operands.pop(0) if name in GIVE_RESULTS and operands[0] not in variables else None
    if name in GIVE_RESULTS and not register:
        name = f"post_{name}"
    address = variables[operands.pop(0)] if operands and operands[0] in variables else 0
    value = int({"L1": 0, "L2": L2, "L3": L3}.get(operands[0], operands[0])) if operands else 0
    return Op(name, address, value), register


@pytest.fixture(scope="session")
def litmus(device):
    interpreter = Interpreter(device)

    def run(*, home=None, seeds=SEEDS, **texts):
        """`data` is in DRAM, or in the L2SCP of shire `home`. `beside` shares its line."""
        data = PAGE + (interpreter.dram if home is None else scratchpad(home))
        variables = {
            "data": data,
            **{name: data + 16 * n for n, name in enumerate(["beside", "third", "fourth"], 1)},
            "flag": interpreter.dram + 4 * PAGE,
            "elsewhere": interpreter.dram + 8 * PAGE,
            "copy": scratchpad(0),
        }
        parsed = {
            HARTS[name]: [_parse(each, variables) for each in text.split(";") if each.strip()]
            for name, text in texts.items()
        }
        program = {hart: [op for op, _ in each] for hart, each in parsed.items()}
        registers = [register for each in parsed.values() for _, register in each if register]
        lines = sorted({address & -LINE for address in variables.values()})
        outcomes = Outcomes()
        for outcome, run in interpreter.run(program, lines, seeds):
            values = dict(zip(registers, sum(outcome.results, ()), strict=True))
            for name, address in variables.items():
                values[name] = outcome.memory[lines.index(address & -LINE)][address % LINE // 4]
            outcomes.add(run.schedule.seed, values)
        return outcomes

    return run
