"""The tables of instructions and CSRs."""

import itertools

import numpy as np
import pytest

from etdist import configs
from memsys.access import Scope
from memsys.timing.costs import in_instants
from shires.csrs.table import CSRS
from shires.isa import INSTRUCTIONS, decode, size_of
from shires.isa.costs import Cost
from shires.isa.csrs import MESSAGE_PORT_CSRS, Csr
from shires.isa.table import MemoryAccess, insn
from tests.shires.instructions import random_value

# The compressed encodings in which one value of a field means another instruction.
SPECIAL_CASES = {
    ("c.addi16sp", "c.lui"),
    ("c.jr", "c.mv"),
    ("c.ebreak", "c.jalr"),
    ("c.ebreak", "c.add"),
    ("c.jalr", "c.add"),
}


def test_only_the_known_special_cases_overlap():
    pairs = itertools.combinations(INSTRUCTIONS.values(), 2)
    overlaps = {
        (a.mnemonic, b.mnemonic) for a, b in pairs if not (a.match ^ b.match) & a.mask & b.mask
    }
    assert overlaps == SPECIAL_CASES


def test_fields_and_fixed_bits_do_not_share_a_bit():
    for each in INSTRUCTIONS.values():
        parts = [each.mask, *(field.encode(field.bias - 1) for field in each.fields.values())]
        assert sum(parts).bit_count() == sum(part.bit_count() for part in parts), each.mnemonic
        assert size_of(each.match) == each.size, each.mnemonic


def test_decoding_undoes_encoding():
    rng = np.random.default_rng(0)
    for each, _ in itertools.product(INSTRUCTIONS.values(), range(20)):
        values = {name: random_value(rng, field) for name, field in each.fields.items()}
        decoded = decode(each.encode(**values))
        if decoded and (decoded.instruction.mnemonic, each.mnemonic) in SPECIAL_CASES:
            continue
        is_reserved = not all(values[name] for name in each.nonzero)
        assert decoded == (None if is_reserved else (each, values)), each.mnemonic


def test_encoding_undoes_decoding_for_every_compressed_instruction():
    found = {bits: decode(bits) for bits in range(1 << 16) if size_of(bits) == 2}
    legal = {bits: decoded for bits, decoded in found.items() if decoded}
    assert all(each.encode(**values) == bits for bits, (each, values) in legal.items())
    # Five of the 24 groups are the D extension's or reserved. The rest have a few holes.
    holes = {"c.addi4spn": 8, "c.addiw": 64, "c.lui": 32, "alu": 128, "loads": 128, "c.jr": 1}
    assert len(legal) == 19 * 2048 - sum(holes.values())


@pytest.mark.parametrize(
    ("syntax", "pattern"), [("add rd", "imm[19:0] rd 0110111"), ("new rd", "imm[18:0] rd 0110111")]
)
def test_a_repeated_name_or_a_miscounted_pattern_is_refused(syntax, pattern):
    with pytest.raises(ValueError, match="defined twice, or its pattern has"):
        insn(syntax, pattern)(print)


def test_just_the_instructions_with_an_address_declare_an_access():
    for each in INSTRUCTIONS.values():
        has_address = "(" in "".join(each.operands) and each.mnemonic != "jalr"
        assert bool(each.access) == has_address, each.mnemonic


@pytest.mark.parametrize(
    ("mnemonic", "cost", "access"),
    [
        ("c.ldsp", Cost.LOAD, MemoryAccess(8)),
        ("flq2", Cost.LOAD, MemoryAccess(32)),
        ("fg32b.ps", Cost.LOAD, MemoryAccess(1)),
        ("fschg.ps", Cost.LANE_BY_LANE, MemoryAccess(2, Scope.GLOBAL)),
        ("amoswapl.d", Cost.ONE_SLOT, MemoryAccess(8, Scope.LOCAL, is_atomic=True)),
        ("remuw", Cost.DIVIDE_WORD, None),
    ],
)
def test_an_instruction_carries_its_cost_and_access(mnemonic, cost, access):
    assert (INSTRUCTIONS[mnemonic].cost, INSTRUCTIONS[mnemonic].access) == (cost, access)


def test_every_cost_class_names_figures_that_the_chip_has():
    keys = {key for cost in Cost for key in cost.value if key}
    assert keys <= in_instants(configs.load("et-soc1")).keys()


def test_every_named_csr_has_a_row_but_the_message_ports():
    assert CSRS.keys() == set(Csr) - MESSAGE_PORT_CSRS
