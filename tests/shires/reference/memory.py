"""Loads, stores and atomics. With one flat memory, the local and global forms are alike."""

import math
import operator
from collections import defaultdict

from tests.shires.reference.floats import SINGLE, order
from tests.shires.reference.hart import MEANINGS, defines, field, join, signed, split, unsigned

SIZES = {"b": 1, "h": 2, "w": 4, "d": 8}


class AccessFault(Exception):
    pass


class Memory:
    """One buffer, and each shire's L2 scratchpad. Any other address faults."""

    START = 0x80_1000_0000

    def __init__(self, data):
        self.data = bytearray(data)
        self.scratchpads = defaultdict(lambda: bytearray(5 << 19))

    def view(self, own_shire, address, size):
        if address >> 30 == 2:
            shire = field(address, 29, 23)
            area, at = (
                self.scratchpads[own_shire if shire == 0x7F else shire],
                field(address, 22, 0),
            )
        elif address >> 30 == 3:
            area = self.scratchpads[field(address, 29, 28) << 5 | field(address, 10, 6)]
            at = field(address, 27, 11) << 6 | field(address, 5, 0)
        else:
            area, at = self.data, address - self.START
        if not 0 <= at <= len(area) - size:
            raise AccessFault(hex(address))
        return memoryview(area)[at : at + size]


def scalar_accesses(letter, size):
    MEANINGS[f"l{letter}"] = lambda h, rd, at, rs1: h.set_x(rd, h.load(h.x[rs1] + at, size, True))
    MEANINGS[f"s{letter}"] = lambda h, rs2, at, rs1: h.store(h.x[rs1] + at, size, h.x[rs2])
    if size < 8:
        MEANINGS[f"l{letter}u"] = lambda h, rd, at, rs1: h.set_x(rd, h.load(h.x[rs1] + at, size))
    if size < 4:

        @defines(f"s{letter}l", f"s{letter}g")
        def store_past_l1(h, rs2, rs1):
            h.store(h.x[rs1], size, h.x[rs2])


def gather_and_scatter(suffixes, size, address_of):
    @defines(*(f"fg{suffix}.ps" for suffix in suffixes))
    def gather(h, fd, *operands):
        h.set_lanes(fd, lambda lane: h.load(address_of(h, *operands, lane), size, True))

    @defines(*(f"fsc{suffix}.ps" for suffix in suffixes))
    def scatter(h, fs3, *operands):
        for lane in h.lanes():
            h.store(address_of(h, *operands, lane), size, h.f[fs3][lane])


def indexed(h, fs1, rs2, lane):
    return h.x[rs2] + signed(h.f[fs1][lane], 32)


def in_block(size):
    elements, width = 32 // size, {1: 5, 2: 4, 4: 3}[size]

    def address_of(h, rs1, rs2, lane):
        block, first = divmod(h.x[rs2] // size, elements)
        selector = field(h.x[rs1], width * (lane + 1) - 1, width * lane)
        return 32 * block + (first + selector) % elements * size

    return address_of


for letter, size in SIZES.items():
    scalar_accesses(letter, size)
    if size < 8:
        gather_and_scatter([letter, f"{letter}l", f"{letter}g"], size, indexed)
        gather_and_scatter([f"32{letter}"], size, in_block(size))

MEANINGS["fence"] = lambda h: None
MEANINGS["flw"] = lambda h, fd, at, rs1: h.set_scalar(fd, h.load(h.x[rs1] + at, 4))
MEANINGS["fsw"] = lambda h, fs2, at, rs1: h.store(h.x[rs1] + at, 4, h.f[fs2][0])
MEANINGS["fbc.ps"] = lambda h, fd, at, rs1: h.set_lanes(fd, lambda _: h.load(h.x[rs1] + at, 4))


@defines("flq2")
def flq2(h, fd, at, rs1):
    h.f[fd] = split(h.read(h.x[rs1] + at, 32), 4)


@defines("fsq2")
def fsq2(h, fs2, at, rs1):
    h.write(h.x[rs1] + at, join(h.f[fs2], 4))


@defines("flw.ps")
def flw_ps(h, fd, at, rs1):
    h.set_lanes(fd, lambda lane: h.load(h.x[rs1] + at + 4 * lane, 4))


@defines("fsw.ps")
def fsw_ps(h, fs2, at, rs1):
    for lane in h.lanes():
        h.store(h.x[rs1] + at + 4 * lane, 4, h.f[fs2][lane])


defines("flwl.ps", "flwg.ps")(lambda h, fd, rs1: flw_ps(h, fd, 0, rs1))
defines("fswl.ps", "fswg.ps")(lambda h, fs3, rs1: fsq2(h, fs3, 0, rs1))  # silicon ignores m0


def update(h, address, size, combine, view, operand):
    old = h.load(address, size, True)
    h.store(address, size, combine(view(old, 8 * size), view(operand, 8 * size)))
    return old


def packed_atomic(name, suffix, combine, view):
    @defines(f"famo{name}l.{suffix}", f"famo{name}g.{suffix}")
    def meaning(h, fd, fs1, rs2):
        h.set_lanes(fd, lambda n: update(h, indexed(h, fs1, rs2, n), 4, combine, view, h.f[fd][n]))


def atomic(name, combine, view=signed):
    packed_atomic(name, "pi", combine, view)
    for letter in "wd":

        @defines(f"amo{name}l.{letter}", f"amo{name}g.{letter}")
        def meaning(h, rd, rs2, rs1, size=SIZES[letter]):
            h.set_x(rd, update(h, h.x[rs1], size, combine, view, h.x[rs2]))


def compare_and_swap(letter, size):
    @defines(f"amocmpswapl.{letter}", f"amocmpswapg.{letter}")
    def meaning(h, rd, rs2, rs1):
        old = h.load(h.x[rs1], size, True)
        if old == signed(h.x[31], 8 * size):
            h.store(h.x[rs1], size, h.x[rs2])
        h.set_x(rd, old)


def float_extreme(choose):
    """Unlike fmin and fmax, this keeps denormals and lets a signalling NaN win."""

    def combine(*pair):
        numbers = [bits for bits in pair if not math.isnan(SINGLE.value(bits))]
        if not numbers or any(map(SINGLE.is_signalling, pair)):
            return SINGLE.nan
        return choose(numbers, key=lambda bits: order(SINGLE.value(bits)))

    return combine


atomic("add", operator.add)
atomic("swap", lambda _, new: new)
atomic("and", operator.and_)
atomic("or", operator.or_)
atomic("xor", operator.xor)
atomic("min", min)
atomic("max", max)
atomic("minu", min, unsigned)
atomic("maxu", max, unsigned)
compare_and_swap("w", 4)
compare_and_swap("d", 8)
packed_atomic("min", "ps", float_extreme(min), unsigned)
packed_atomic("max", "ps", float_extreme(max), unsigned)
