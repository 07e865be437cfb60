"""The float code that an aarch64 host gets, run under qemu and compared with the reference."""

import operator
import shutil

import numpy as np
import pytest

from noc.native import fibers
from shires.fpu.unit import Fpu
from shires.ir.function import IrFunction
from shires.ir.types import i32, i64, pointer, u32, vector
from shires.tensor.arithmetic.multiply import tensor_multiply
from tests.shires import operands
from tests.shires.aarch64 import QEMU, run_on_records
from tests.shires.reference.floats import HALF, RNE, RUP, SINGLE, Unit

pytestmark = pytest.mark.skipif(not shutil.which(QEMU), reason=f"{QEMU} is not installed")

# The number of operands, our operation, and the reference's.
OPERATIONS = {
    "add": (2, Fpu.add, Unit.add),
    "multiply": (2, Fpu.multiply, Unit.multiply),
    "fma": (3, Fpu.fma, Unit.fma),
    "minimum": (2, Fpu.minimum, lambda unit, a, b: unit.extreme(min, a, b)),
    "maximum": (2, Fpu.maximum, lambda unit, a, b: unit.extreme(max, a, b)),
    "less": (2, Fpu.less, lambda unit, a, b: unit.compare(operator.lt, a, b, quiet=False)),
    "round": (1, Fpu.round, Unit.round),
    "to signed": (1, lambda u, a: u.to_integer(a, i32), lambda u, a: u.to_integer(a, -(1 << 31))),
    "to unsigned": (1, lambda u, a: u.to_integer(a, u32), lambda u, a: u.to_integer(a, 0)),
    "from unsigned": (1, Fpu.from_integer, Unit.rounded),
    "to half": (1, Fpu.to_half, lambda unit, a: unit.rounded(unit.operand(a), HALF)),
}


@pytest.fixture(autouse=True)
def code_for_arm(monkeypatch):
    monkeypatch.setattr(fibers, "FLUSHES_BEFORE_ROUNDING", True)


def results_of_operations(folder, mode, triples):
    """For each operation, its results for rows of eight a, eight b and eight c."""
    code = IrFunction("operate", [pointer], {})
    places = [code.parameters[0].at(n * vector.nbytes) for n in range(3 + len(OPERATIONS))]
    sources, fpu = [place.load(vector) for place in places[:3]], Fpu(code, mode, tracks_flags=False)
    for place, (count, operation, _) in zip(places[3:], OPERATIONS.values(), strict=True):
        place.store(operation(fpu, *sources[:count]).u32)
    code.give(code.constant(i64, 0))
    code.define(i64)
    records = np.pad(np.hstack(triples), [(0, 0), (0, 8 * len(OPERATIONS))])
    results = np.hsplit(run_on_records(folder, code, records), len(places))
    return {name: each.ravel().tolist() for name, each in zip(OPERATIONS, results[3:], strict=True)}


@pytest.mark.parametrize("mode", [RNE, RUP])
def test_operations_give_the_chips_bits(tmp_path, mode):
    rng, unit = operands.Random(mode), Unit({"fflags": 0}, mode)
    kinds = operands.single_triple, operands.smallest_products, operands.smallest_sums
    triples = np.hstack([kind(rng, (100, 8)) for kind in kinds])
    results = results_of_operations(tmp_path, mode, triples)
    for name, (count, _, reference) in OPERATIONS.items():
        lanes = zip(*(each.ravel().tolist() for each in triples[:count]), strict=True)
        assert results[name] == [reference(unit, *lane) % (1 << 32) for lane in lanes], name


def test_the_hosts_multiply_alone_would_flush_too_early(tmp_path, monkeypatch):
    """This shows that qemu underflows as ARM does, so that the other tests mean something."""
    triple = [np.full((1, 8), bits, np.uint32) for bits in (0x3F7FFFFE, 0x00800001, 0)]
    assert results_of_operations(tmp_path, RNE, triple)["multiply"][0] == SINGLE.smallest
    monkeypatch.setattr(fibers, "FLUSHES_BEFORE_ROUNDING", False)
    assert results_of_operations(tmp_path, RNE, triple)["multiply"][0] == 0


def test_a_tensor_multiply_keeps_a_partial_sum_that_rounds_up(tmp_path):
    """The second step makes the sum large enough to hide that the first was ever tiny."""
    code = IrFunction("multiply", [pointer], {})
    record, zero = code.parameters[0], code.constant(i64, 0)
    f = code.emit(i64, f"ptrtoint {record} to i64")
    control = record.at(64).load(i64)
    code.give(tensor_multiply(control, zero + 1, zero + RNE, zero, f, f, f + 128).i64)
    code.define(i64)

    # A record is a row of C, the control word, a line of A and two lines of B.
    rng, unit = operands.Random(0), Unit({"fflags": 0}, RNE)
    records, expected = np.zeros((400, 2 + 64, 16), np.uint32), []
    for n, lines in enumerate(records):
        overwrites = n % 2
        triple = operands.smallest_products if overwrites else operands.smallest_sums
        a, b, c = (each.item() for each in triple(rng, 1))
        second = SINGLE.bits(2.0**-62)
        lines[1].view(np.uint64)[0] = 1 << 47 | 1 << 12 | overwrites
        lines[0], lines[2, :2], lines[3], lines[4] = c, (a, second), b, second
        first = unit.multiply(a, b) if overwrites else unit.fma(a, b, c)
        expected.append(unit.fma(second, second, first))
    assert run_on_records(tmp_path, code, records)[:, 0, 0].tolist() == expected
