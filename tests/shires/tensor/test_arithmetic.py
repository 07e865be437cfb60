"""The tensor unit's arithmetic, against a reference in exact fractions."""

import ctypes
import math
import struct
from fractions import Fraction

import llvmlite.binding as llvm
import numpy as np
import pytest

from shires.tensor.arithmetic import IGNORE_FLAGS, define

RNE, RTZ, RDN, RUP, RMM = range(5)
INEXACT, UNDERFLOW, OVERFLOW, INVALID, DENORMAL = 1, 2, 4, 16, 1 << 31
SINGLES, HALVES, BYTES = 0, 1, 3
SIGN, INFINITY, NAN, ONE = 1 << 31, 0x7F800000, 0x7FC00000, 0x3F800000
TWO = Fraction(2)


@pytest.fixture(scope="module")
def call():
    llvm.initialize_native_target()
    llvm.initialize_native_asmprinter()
    symbols = {}
    define(symbols)
    machine = llvm.Target.from_default_triple().create_target_machine(
        cpu=llvm.get_host_cpu_name(), features=llvm.get_host_cpu_features().flatten(), jit=True
    )
    module = llvm.parse_assembly("\n".join(symbols.values()))
    module.triple, module.data_layout = machine.triple, str(machine.target_data)
    module.verify()
    builder = llvm.create_pass_builder(machine, llvm.create_pipeline_tuning_options(2))
    builder.getModulePassManager().run(module, builder)
    engine = llvm.create_mcjit_compiler(module, machine)
    engine.finalize_object()

    def call(name, *arguments):
        numbers = [a.ctypes.data if isinstance(a, np.ndarray) else int(a) for a in arguments]
        signature = ctypes.CFUNCTYPE(*[ctypes.c_uint64] * (1 + len(numbers)))
        return signature(engine.get_function_address(f"tensor_{name}"))(*numbers)

    return call


def signed(word):
    return word - 2 * (word & SIGN)


def exponent_of(x):
    guess = abs(x).numerator.bit_length() - abs(x).denominator.bit_length()
    return guess - (abs(x) < TWO**guess)


def bits_of(x):
    return NAN if math.isnan(x) else struct.unpack("I", struct.pack("f", x))[0]


class Reference:
    def __init__(self, mode):
        self.mode, self.flags = mode, 0

    def read(self, bits, format="f"):
        size, fraction_bits = (4, 23) if format == "f" else (2, 10)
        (x,) = struct.unpack(format, bits.to_bytes(size, "little"))
        if math.isnan(x) and not bits >> fraction_bits - 1 & 1:
            self.flags |= INVALID
        if 0 < bits % (1 << 8 * size - 1) < 1 << fraction_bits:
            self.flags |= DENORMAL
            return x * 0
        return x

    def whole(self, x):
        if x.denominator != 1:
            self.flags |= INEXACT
        away = int(x + Fraction(1 if x > 0 else -1, 2))
        return [round(x), int(x), math.floor(x), math.ceil(x), away][self.mode]

    def single(self, x):
        if x == 0:
            return 0
        unit, sign = TWO ** (exponent_of(x) - 23), SIGN * (x < 0)
        rounded = self.whole(x / unit) * unit
        if abs(rounded) < TWO**-126:
            self.flags |= UNDERFLOW | INEXACT
            return sign
        if abs(rounded) >= TWO**128:
            self.flags |= OVERFLOW | INEXACT
            return sign | INFINITY - (self.mode in (RTZ, RUP if sign else RDN))
        return bits_of(float(rounded))

    def product(self, x, y):
        if math.isnan(x * y) and not math.isnan(x) and not math.isnan(y):
            self.flags |= INVALID
        return x * y

    def is_unbounded(self, terms):
        if math.inf in terms and -math.inf in terms:
            self.flags |= INVALID
        return not math.isfinite(sum(terms))

    def fma(self, a, b, c=None):
        terms = [self.product(self.read(a), self.read(b)), *([] if c is None else [self.read(c)])]
        if self.is_unbounded(terms):
            return bits_of(sum(terms))
        if total := sum(map(Fraction, terms)):
            return self.single(total)
        return SIGN * (any if self.mode == RDN else all)(math.copysign(1, x) < 0 for x in terms)

    def add_products(self, a, b, c=SIGN):
        pairs = [[self.read(word >> at & 0xFFFF, "e") for word in (a, b)] for at in (0, 16)]
        terms = [*(self.product(*pair) for pair in pairs), self.read(c)]
        if self.is_unbounded(terms):
            return bits_of(sum(terms))
        if not any(terms):
            return SIGN * all(math.copysign(1, x) < 0 for x in terms)
        exponents = [
            sum(exponent_of(Fraction(x)) for x in factors) if all(factors) else -999
            for factors in (*pairs, terms[2:])
        ]
        leader = max((2, 0, 1), key=exponents.__getitem__)
        unit = TWO ** (exponents[leader] - 25) * (1 if terms[leader] > 0 else -1)
        scaled = [Fraction(x) / unit for x in terms]
        total, lost = sum(map(math.floor, scaled)), any(x % 1 for x in scaled)
        self.flags |= INEXACT * lost
        if lost and total in (0, -1):
            last = scaled[0 if leader == 2 else 2]
            rounds_up = (last < 0 and last % 1 != 0) == (total == 0)
            return bits_of(rounds_up * math.copysign(unit, unit * (2 * total + 1)))
        return self.single((total + (lost and total < 0)) * unit)

    def to_integer(self, a):
        x, before = self.read(a), self.flags
        if math.isfinite(x) and -SIGN <= (whole := self.whole(Fraction(x))) < SIGN:
            return whole
        self.flags = before | INVALID
        return -SIGN if x < 0 else SIGN - 1

    def extreme(self, choose, a, b):
        numbers = [x for x in (self.read(a), self.read(b)) if not math.isnan(x)]
        return bits_of(choose(numbers, key=lambda x: (x, math.copysign(1, x)), default=math.nan))


def aligned(words):
    space = np.empty(words.nbytes + 64, np.uint8)
    copy = space[-space.ctypes.data % 64 :][: words.nbytes].view(np.uint32).reshape(-1, 16)
    copy.flat = words.view(np.uint32)
    return copy


def random_words(rng, lines):
    return aligned(rng.integers(1 << 32, size=16 * lines, dtype=np.uint32))


def random_floats(rng, lines, dtype, style, *, extremes=True):
    size, limits = 64 * lines // np.dtype(dtype).itemsize, np.finfo(dtype)
    if style == "cancelling":
        x = rng.choice([-1, 1], size) * 2.0 ** rng.choice([0, 0, 0, -13, -14], size)
    else:
        x = rng.normal(size=size) * 2.0 ** rng.integers(-6, 7, size)
    x = x.astype(dtype)
    if style in ("sparse", "special"):
        x[rng.random(size) < 0.6] = 0
        x[rng.random(size) < 0.1] = -0.0
    if style == "special":
        edges = [np.inf, -np.inf, np.nan, -np.nan]
        edges += [limits.max, -limits.max, limits.tiny, -limits.tiny / 2] * extremes
        x = np.where(rng.random(size) < 0.1, rng.choice(np.array(edges, dtype), size), x)
        x.view(f"u{x.itemsize}")[np.isinf(x) & (rng.random(size) < 0.2)] += 1  # signalling
    return aligned(x)


def multiply_control(kind, rows, quads, steps, *, overwrites, offset=0, a=0, b=16, more=0):
    shape = quads - 1 << 55 | rows - 1 << 51 | steps - 1 << 47 | offset << 43
    return shape | more << 20 | b << 12 | a << 4 | kind << 1 | overwrites


class RandomProduct:
    def __init__(self, rng, kind):
        self.rows, quads, self.steps = (int(rng.integers(most)) + 1 for most in (16, 4, 16))
        self.steps = int(rng.choice([1, 2, 3, self.steps]))
        self.columns, self.mask = 4 * quads, int(rng.choice([0xFFFF, rng.integers(1 << 16)]))
        fields = {"overwrites": 2, "offset": 16, "a": 64, "b": 64, "more": 16}
        fields = {name: int(rng.integers(stop)) for name, stop in fields.items()}
        self.control = multiply_control(kind, self.rows, quads, self.steps, **fields)
        vars(self).update(fields)

    def operands(self, scratchpad, row, step):
        a = scratchpad[(self.a + row) % 48, (self.offset + step) % 16]
        return a, scratchpad[48 + step if self.more & 1 else (self.b + step) % 48, : self.columns]


@pytest.mark.parametrize("tracks_flags", [0, 1])
@pytest.mark.parametrize("style", ["dense", "sparse", "cancelling", "special"])
@pytest.mark.parametrize("kind", [SINGLES, HALVES])
def test_float_multiply(call, kind, style, tracks_flags):
    rng = np.random.default_rng([kind, len(style), tracks_flags])
    # Only the runtime sets the host to flush denormals, which the quick singles rely on.
    extremes = bool(tracks_flags or kind == HALVES)
    for _ in range(30):
        op, mode = RandomProduct(rng, kind), rng.choice([RNE, rng.integers(5)])
        dtype = np.float16 if kind == HALVES else np.float32
        scratchpad = random_floats(rng, 64, dtype, style, extremes=extremes)
        f = random_floats(rng, 16, np.float32, style, extremes=extremes)
        reference, expected = Reference(RTZ if kind == HALVES else mode), f.tolist()
        add = reference.add_products if kind == HALVES else reference.fma
        for row, step in np.ndindex(op.rows, op.steps):
            a, line = op.operands(scratchpad, row, step)
            for column, b in enumerate(line.tolist()):
                if op.overwrites and step == 0:
                    expected[row][column] = add(int(a), b) if op.mask >> row & 1 else 0
                elif a and b and op.mask >> row & 1:
                    expected[row][column] = add(int(a), b, expected[row][column])
        flags = call("multiply", op.control, op.mask, mode, tracks_flags, f, 0, scratchpad)
        assert f.tolist() == expected
        assert not tracks_flags or flags == reference.flags


def test_integer_multiply(call):
    rng = np.random.default_rng(3)
    for _ in range(300):
        op = RandomProduct(rng, BYTES)
        f, tenc, scratchpad = (random_words(rng, lines) for lines in (16, 16, 64))
        expected_f, expected_tenc = f.copy(), tenc.copy()
        a_type, b_type = (np.uint8 if op.more & bit else np.int8 for bit in (2, 4))
        for row, step in np.ndindex(op.rows, op.steps):
            a, line = op.operands(scratchpad, row, step)
            dots = line.view(b_type).reshape(-1, 4) @ np.array([a]).view(a_type).astype(int)
            before = 0 if op.overwrites and step == 0 else expected_tenc[row, : op.columns]
            target = expected_f if op.more & 8 and step == op.steps - 1 else expected_tenc
            target[row, : op.columns] = before + dots * (op.mask >> row & 1)
        assert call("multiply", op.control, op.mask, RNE, 1, f, tenc, scratchpad) == 0
        assert f.tolist() == expected_f.tolist()
        assert tenc.tolist() == expected_tenc.tolist()


def transformed(reference, transform, word, by_row, by_column):
    return [
        lambda: reference.single(Fraction(signed(word))),
        lambda: reference.to_integer(word),
        lambda: max(signed(word), 0),
        lambda: word + by_row,
        lambda: word + by_column,
        lambda: reference.fma(word, by_row),
        lambda: reference.fma(word, by_column),
        lambda: min(max(signed(word), -128), 127) & 0xFF,
        lambda: min(max(signed(word), 0), 255),
    ][transform - 1]() % (1 << 32)


def test_quantise(call):
    rng = np.random.default_rng(4)
    for _ in range(200):
        first, quads, rows, line, mode = (int(rng.integers(n)) for n in (32, 4, 16, 64, 5))
        chain = rng.integers(1, 11, rng.choice([1, 1, 2, 10])).tolist()
        control = first << 57 | quads << 55 | rows << 51 | line << 45
        control |= sum(number << 4 * n for n, number in enumerate([*chain, 0, 3][:10]))
        style = rng.choice(["dense", "special"])
        f, scratchpad = (random_floats(rng, lines, np.float32, style) for lines in (16, 64))
        reference, columns = Reference(mode), 4 * quads + 4
        expected = np.roll(f, -8 * first)
        for transform in chain:
            operand = scratchpad[line % 48].tolist()
            for row in range(rows + 1):
                if transform == 10:
                    expected[row].view(np.uint8)[:columns] = expected[row, :columns] & 0xFF
                    continue
                expected[row, :columns] = [
                    transformed(reference, transform, word, operand[column], operand[row])
                    for column, word in enumerate(expected[row, :columns].tolist())
                ]
            line += 4 <= transform <= 7
        assert call("quantise", control, mode, f, scratchpad) == reference.flags
        assert f.tolist() == np.roll(expected, 8 * first).tolist()


@pytest.mark.parametrize("mode", range(5))
def test_ignoring_flags_changes_no_result(call, mode):
    rng = np.random.default_rng(mode)
    integers, scratchpad = random_words(rng, 16), random_floats(rng, 64, np.float32, "dense")
    results = []
    for option in (0, IGNORE_FLAGS):
        f = aligned(integers >> 4)
        call("quantise", 3 << 55 | 15 << 51 | 0x12761, mode | option, f, scratchpad)
        call("combine", 0, mode | option, f, scratchpad)
        results.append(f.tolist())
    assert results[0] == results[1]


@pytest.mark.parametrize("function", [0, 2, 3, 4, 6, 7, 8])
def test_combine(call, function):
    rng = np.random.default_rng(function)
    for _ in range(200):
        style, reference = rng.choice(["dense", "special"]), Reference(rng.integers(5))
        own, received = random_floats(rng, 2, np.float32, style)
        expected = own.tolist()
        for lane, (a, b) in enumerate(zip(received[:8].tolist(), expected, strict=False)):
            if function == 0:
                expected[lane] = reference.fma(a, ONE, b)
            elif function in (2, 3):
                expected[lane] = reference.extreme(max if function == 2 else min, a, b)
            else:
                low, high = sorted([a, b], key=signed)
                expected[lane] = {4: (a + b) % (1 << 32), 6: high, 7: low, 8: a}[function]
        assert call("combine", function, reference.mode, own, received) == reference.flags
        assert own.tolist() == expected


@pytest.mark.parametrize(("transform", "size"), [(1, 1), (2, 2), (5, 1), (6, 2), (7, 4)])
def test_arrange(call, transform, size):
    rng = np.random.default_rng(transform)
    for _ in range(50):
        start, quarter, rows, mask = (int(rng.integers(n)) for n in (64, 4, 16, 1 << 16))
        lines, scratchpad = random_words(rng, 64), random_words(rng, 64)
        tile = lines.view(f"u{size}")[: 64 // size, quarter // size * 16 :][:, :16]
        arranged = tile.T if transform > 4 else tile.reshape(16, -1, 16).swapaxes(1, 2)
        expected = scratchpad.copy()
        for row in range(rows + 1):
            if mask >> row & 1:
                expected[(start + row) % 48] = arranged[row].flatten().view(np.uint32)
        control = transform << 59 | start << 53 | 0x8000_1240 | quarter << 4 | rows
        assert call("arrange", control, mask, lines, scratchpad) == 0
        assert scratchpad.tolist() == expected.tolist()
