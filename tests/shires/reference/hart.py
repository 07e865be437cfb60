"""A hart's registers, and the table of what each mnemonic does to them."""

from collections import defaultdict

LANES = range(8)
DYNAMIC = 7

# Mnemonic: a function of the hart and the operands, in the order that assembly gives them.
MEANINGS = {}


def defines(*mnemonics):
    def enter(meaning):
        MEANINGS.update(dict.fromkeys(mnemonics, meaning))
        return meaning

    return enter


def unsigned(value, bits):
    return value & (1 << bits) - 1


def signed(value, bits):
    return unsigned(value + (1 << bits - 1), bits) - (1 << bits - 1)


def field(value, high, low):
    return unsigned(value >> low, high - low + 1)


def split(data, size):
    return [int.from_bytes(data[at : at + size], "little") for at in range(0, len(data), size)]


def join(numbers, size):
    return b"".join(unsigned(number, 8 * size).to_bytes(size, "little") for number in numbers)


class Hart:
    def __init__(self, number, memory, mail):
        self.number, self.memory, self.mail = number, memory, mail
        self.pc = self.next_pc = 0
        self.x = [0] * 32
        self.f = [[0] * 8 for _ in range(32)]
        self.m = [0xFF, 0, 0, 0, 0, 0, 0, 0]
        self.csr = defaultdict(int, hartid=number)
        self.l1scp = [bytes(64)] * 48
        self.tenb = None
        self.tenc = [[0] * 16 for _ in range(16)]

    def lanes(self):
        return [lane for lane in LANES if self.m[0] >> lane & 1]

    def set_x(self, rd, value):
        self.x[rd] = unsigned(value, 64) if rd else 0

    def set_scalar(self, fd, value):
        self.f[fd] = [unsigned(value, 32), 0, 0, 0, 0, 0, 0, 0]

    def set_lanes(self, fd, compute):
        """`compute` sees the old registers, and runs only for the lanes that are on."""
        result = list(self.f[fd])
        for lane in self.lanes():
            result[lane] = unsigned(compute(lane), 32)
        self.f[fd] = result

    def set_mask_lanes(self, md, holds):
        result = sum(holds(lane) << lane for lane in self.lanes())
        self.m[md] = self.m[md] & ~self.m[0] | result

    def read(self, address, size):
        return bytes(self.memory.view(self.number // 64, unsigned(address, 64), size))

    def write(self, address, data):
        self.memory.view(self.number // 64, unsigned(address, 64), len(data))[:] = data

    def load(self, address, size, is_signed=False):
        return int.from_bytes(self.read(address, size), "little", signed=is_signed)

    def store(self, address, size, value):
        self.write(address, join([value], size))
