"""The tensor unit, with every operation done at once. Cooperation changes no result."""

import operator

from tests.shires.reference.floating import unit
from tests.shires.reference.floats import RTZ
from tests.shires.reference.hart import field, join, signed, split, unsigned
from tests.shires.reference.memory import AccessFault
from tests.shires.reference.packed import saturated

BAD_TRANSFORM, UNPAIRED, MEMORY_FAULT, BAD_STORE, BAD_TRANSFER = (1 << n for n in (1, 6, 7, 8, 9))
OWN_SCRATCHPAD = 0xBF80_0000


class Refused(Exception):
    """The operation ends, and its argument goes into tensor_error."""


class Blocked(Exception):
    """The instruction must be tried again when another hart has run."""


def start(h, csr, control):
    try:
        OPERATIONS[csr](h, control)
    except Refused as refusal:
        h.csr["tensor_error"] |= refusal.args[0]
    except AccessFault:
        h.csr["tensor_error"] |= MEMORY_FAULT


def aligned(value, size):
    return signed(value, 48) // size * size


def row_is_on(h, control, row):
    return not control >> 63 or h.csr["tensor_mask"] >> row & 1


def cell(h, first, row, column):
    """The register and lane of a matrix element."""
    return h.f[(first + 2 * row + column // 8) % 32], column % 8


def convolution(name):
    def write(h, control):
        h.csr[name] = control
        size, place = h.csr["convolution size"], h.csr["convolution start"]

        def inside(row, low):
            at = signed(place >> low, 16) + row * signed(size >> low + 24, 8)
            return 0 <= at < unsigned(size >> low, 16)

        h.csr["tensor_mask"] = sum((inside(row, 0) and inside(row, 32)) << row for row in range(16))

    return write


def load(h, control):
    transform, rows = field(control, 61, 59), range(field(control, 3, 0) + 1)

    def elements(row, size, count):
        address = aligned(control, size * count) + row * aligned(h.x[31], 64)
        return split(h.read(address, size * count), size)

    if field(control, 52, 52):
        h.tenb = [join(elements(row, 4, 16), 4) for row in rows]
        return
    if transform in (3, 4):
        raise Refused(BAD_TRANSFORM)
    size = {0: 4, 1: 1, 2: 2, 5: 1, 6: 2, 7: 4}[transform]
    if transform >= 5:
        lines = zip(*(elements(row, size, 16) for row in range(64 // size)), strict=True)
        transposed = list(lines)
    for row in rows:
        if not row_is_on(h, control, row):
            continue
        if transform >= 5:
            line = transposed[row]
        else:
            group = [elements(4 // size * row + n, size, 16) for n in range(4 // size)]
            line = [element for column in zip(*group, strict=True) for element in column]
        h.l1scp[(field(control, 58, 53) + row) % 48] = join(line, size)


def load_into_l2(h, control):
    first = field(control, 62, 48) << 2 | field(control, 5, 4)
    for row in range(field(control, 3, 0) + 1):
        if row_is_on(h, control, row):
            line = h.read(aligned(control, 64) + row * aligned(h.x[31], 64), 64)
            h.write(OWN_SCRATCHPAD + 64 * (first + row), line)


def store(h, control):
    step, rows = field(control, 63, 62) + 1, range(field(control, 54, 51) + 1)
    if field(control, 48, 48):
        for row in rows:
            line = h.l1scp[(field(control, 61, 56) + row * step) % 48]
            h.write(aligned(control, 64) + row * aligned(h.x[31], 64), line)
        return
    size, minions = 16 * (field(control, 56, 55) + 1), field(control, 50, 49) + 1
    if size * minions not in (16, 32, 64):
        raise Refused(BAD_STORE)
    registers = 2 if size == 64 else 1
    for row in rows:
        sources = (field(control, 61, 57) + (row * registers + n) * step for n in range(registers))
        data = b"".join(join(h.f[source % 32], 4) for source in sources)
        h.write(aligned(aligned(control, 16) + row * aligned(h.x[31], 16), size), data[:size])


def multiply(h, control):
    depth, kind = field(control, 50, 47) + 1, field(control, 3, 1)
    b_lines, h.tenb = h.tenb, None
    if not field(control, 20, 20):
        if b_lines:
            raise Refused(UNPAIRED)
        b_lines = [h.l1scp[(field(control, 17, 12) + k) % 48] for k in range(depth)]
    if len(b_lines or ()) != depth:
        raise Refused(UNPAIRED)

    b = [split(line, 4) for line in b_lines]
    for row in range(field(control, 54, 51) + 1):
        a = split(h.l1scp[(field(control, 9, 4) + row) % 48], 4)[field(control, 46, 43) :]
        for column in range(4 * field(control, 56, 55) + 4):
            pairs = [(a[k], b[k][column]) for k in range(depth) if row_is_on(h, control, row)]
            accumulate = accumulate_bytes if kind == 3 else accumulate_floats
            accumulate(h, control, row, column, pairs)


def accumulate_floats(h, control, row, column, pairs):
    register, lane = cell(h, 0, row, column)
    total = None if control & 1 else register[lane]
    for a, b in pairs:
        if total is not None and 0 in (a, b):
            continue
        if field(control, 3, 1):
            total = unit(h, RTZ).dot_of_halves(
                split(join([a], 4), 2), split(join([b], 4), 2), total
            )
        else:
            total = unit(h).multiply(a, b) if total is None else unit(h).fma(a, b, total)
    register[lane] = total or 0


def accumulate_bytes(h, control, row, column, pairs):
    def numbers(word, bit):
        return [byte if control >> bit & 1 else signed(byte, 8) for byte in join([word], 4)]

    to_registers, depth = field(control, 23, 23), field(control, 50, 47) + 1
    total = 0 if control & 1 else h.tenc[row][column]
    for k, (a, b) in enumerate(pairs or [(0, 0)] * depth):
        total = unsigned(total + sum(map(operator.mul, numbers(a, 21), numbers(b, 22))), 32)
        if to_registers and k == depth - 1:
            register, lane = cell(h, 0, row, column)
            register[lane] = total
        else:
            h.tenc[row][column] = total


def quantise(h, control):
    fpu, first, line = unit(h), field(control, 61, 57), field(control, 50, 45)
    transforms = {
        1: lambda a: fpu.rounded(signed(a, 32)),
        2: lambda a: fpu.to_integer(a, -(1 << 31)),
        3: lambda a: max(signed(a, 32), 0),
        4: operator.add,
        5: operator.add,
        6: fpu.multiply,
        7: fpu.multiply,
        8: lambda a: saturated(signed(a, 32), -128),
        9: lambda a: saturated(signed(a, 32), 0),
    }
    for position in range(10):
        code = field(control, 4 * position + 3, 4 * position)
        if code == 0:
            return
        vector = split(h.l1scp[line % 48], 4)
        line += 4 <= code <= 7
        for row in range(field(control, 54, 51) + 1):
            cells = [cell(h, first, row, n) for n in range(4 * field(control, 56, 55) + 4)]
            if code == 10:
                words = split(join([register[lane] for register, lane in cells], 1), 4)
                cells[0][0][: len(words)] = words
                continue
            for column, (register, lane) in enumerate(cells):
                others = [vector[row if code % 2 else column]] if 4 <= code <= 7 else []
                register[lane] = unsigned(transforms[code](register[lane], *others), 32)


def transfer(h, control):
    me, command, fpu = h.number // 2, field(control, 1, 0), unit(h)
    if command < 2:
        partner, sends = field(control, 15, 3), command == 0
    else:
        distance = 1 << field(control, 6, 3)
        if me % distance:
            return
        partner = me ^ distance
        sends = (partner > me) == (command == 2)
    combine = {
        0: fpu.add,
        2: lambda a, b: fpu.extreme(max, a, b),
        3: lambda a, b: fpu.extreme(min, a, b),
        4: operator.add,
        6: lambda a, b: max(signed(a, 32), signed(b, 32)),
        7: lambda a, b: min(signed(a, 32), signed(b, 32)),
        8: lambda _, arrived: arrived,
    }.get(field(control, 27, 24))
    if partner == me or not (sends or combine):
        raise Refused(BAD_TRANSFER)

    registers = [(field(control, 61, 57) + n) % 32 for n in range(field(control, 22, 16))]
    if sends:
        h.mail[me, partner] += [list(h.f[register]) for register in registers]
        return
    if len(h.mail[partner, me]) < len(registers):
        raise Blocked
    for register in registers:
        pairs = zip(h.f[register], h.mail[partner, me].pop(0), strict=True)
        h.f[register] = [unsigned(combine(*pair), 32) for pair in pairs]


OPERATIONS = {
    "tensor_load": load,
    "tensor_load_l2": load_into_l2,
    "tensor_store": store,
    "tensor_fma": multiply,
    "tensor_quant": quantise,
    "tensor_reduce": transfer,
    "tensor_conv_size": convolution("convolution size"),
    "tensor_conv_ctrl": convolution("convolution start"),
    "tensor_coop": lambda h, control: None,
    "tensor_wait": lambda h, control: None,
    "evict_va": lambda h, control: None,
}
