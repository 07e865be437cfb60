"""Packed integers, lane moves and masks."""

import operator

from tests.shires.reference.hart import LANES, MEANINGS, defines, join, signed, split, unsigned


def lanewise(name, operation, view=signed):
    @defines(f"{name}.pi")
    def meaning(h, fd, *sources):
        h.set_lanes(fd, lambda lane: operation(*(view(h.f[fs][lane], 32) for fs in sources)))


def with_immediate(name, operation, view=signed):
    @defines(f"{name}.pi")
    def meaning(h, fd, fs1, value):
        h.set_lanes(fd, lambda lane: operation(view(h.f[fs1][lane], 32), value))


def pack_and_repeat(name, size):
    @defines(name)
    def meaning(h, fd, fs1):
        words = split(join(h.f[fs1], size), 4)
        h.set_lanes(fd, lambda lane: words[lane % len(words)])


def saturated(value, lowest):
    return sorted([lowest, value, lowest + 255])[1] % 256


lanewise("fadd", operator.add)
lanewise("fsub", operator.sub)
lanewise("fmul", operator.mul)
lanewise("fmulh", lambda a, b: a * b >> 32)
lanewise("fmulhu", lambda a, b: a * b >> 32, unsigned)
lanewise("fand", operator.and_)
lanewise("for", operator.or_)
lanewise("fxor", operator.xor)
lanewise("fnot", operator.invert)
lanewise("fsll", lambda a, b: a << min(b, 32), unsigned)
lanewise("fsrl", operator.rshift, unsigned)
lanewise("fsra", lambda a, b: a >> unsigned(b, 32))
lanewise("fmin", min)
lanewise("fmax", max)
lanewise("fminu", min, unsigned)
lanewise("fmaxu", max, unsigned)
lanewise("feq", lambda a, b: -(a == b))
lanewise("fle", lambda a, b: -(a <= b))
lanewise("flt", lambda a, b: -(a < b))
lanewise("fltu", lambda a, b: -(a < b), unsigned)
lanewise("fsat8", lambda a: saturated(a, -128))
lanewise("fsatu8", lambda a: saturated(a, 0))
with_immediate("faddi", operator.add)
with_immediate("fandi", operator.and_)
with_immediate("fslli", operator.lshift)
with_immediate("fsrli", operator.rshift, unsigned)
with_immediate("fsrai", operator.rshift)
pack_and_repeat("fpackrepb.pi", 1)
pack_and_repeat("fpackreph.pi", 2)
MEANINGS["fbci.pi"] = lambda h, fd, value: h.set_lanes(fd, lambda _: value)
MEANINGS["fbcx.ps"] = lambda h, fd, rs1: h.set_lanes(fd, lambda _: h.x[rs1])
MEANINGS["fmvz.x.ps"] = lambda h, rd, fs1, lane: h.set_x(rd, h.f[fs1][lane])
MEANINGS["fmvs.x.ps"] = lambda h, rd, fs1, lane: h.set_x(rd, signed(h.f[fs1][lane], 32))
MEANINGS["fsetm.pi"] = lambda h, md, fs1: h.set_mask_lanes(md, lambda lane: h.f[fs1][lane] != 0)
MEANINGS["maskpopc"] = lambda h, rd, ms1: h.set_x(rd, h.m[ms1].bit_count())
MEANINGS["maskpopcz"] = lambda h, rd, ms1: h.set_x(rd, 8 - h.m[ms1].bit_count())
MEANINGS["mova.x.m"] = lambda h, rd: h.set_x(rd, int.from_bytes(h.m, "little"))


@defines("fcmov.ps")
def fcmov(h, fd, fs1, fs2, fs3):
    h.set_lanes(fd, lambda lane: h.f[fs2 if h.f[fs1][lane] else fs3][lane])


@defines("fcmovm.ps")
def fcmovm(h, fd, fs1, fs2):
    h.f[fd] = [h.f[fs1 if lane in h.lanes() else fs2][lane] for lane in LANES]


@defines("fswizz.ps")
def fswizz(h, fd, fs1, picks):
    h.set_lanes(fd, lambda lane: h.f[fs1][lane // 4 * 4 + picks // 4 ** (lane % 4) % 4])


@defines("fltm.pi")
def fltm(h, md, fs1, fs2):
    h.set_mask_lanes(md, lambda lane: signed(h.f[fs1][lane], 32) < signed(h.f[fs2][lane], 32))


def mask_logic(name, operation):
    @defines(name)
    def meaning(h, md, *sources):
        h.m[md] = operation(*(h.m[source] for source in sources)) % 256


mask_logic("maskand", operator.and_)
mask_logic("maskor", operator.or_)
mask_logic("maskxor", operator.xor)
mask_logic("masknot", operator.invert)


@defines("mov.m.x")
def mov_m_x(h, md, rs1, bits):
    h.m[md] = (h.x[rs1] | bits) % 256


@defines("mova.m.x")
def mova_m_x(h, rs1):
    h.m = list(join([h.x[rs1]], 8))
