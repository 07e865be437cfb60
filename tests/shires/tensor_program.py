"""A program for hart 0 of each minion. Control words are data, so each minion has its own shape."""

import numpy as np

from tests.shires import operands
from tests.shires.program import Program

USE_MASK = 63, 63
FMA_DONE, STORE_DONE, TRANSFER_DONE, QUANT_DONE = 7, 8, 9, 10


def placed(values, low):
    return np.asarray(values).astype(np.uint64) << np.uint64(low)


class TensorProgram(Program):
    def __init__(self, seed, shires=1, *, reads_flags=True):
        super().__init__(shires)
        self.rng, self.minions = operands.Random(seed), 32 * shires
        self.reads_flags = reads_flags
        self.emit("csrrs x5, hartid, x0; andi x5, x5, 1; beq x5, x0, first; jal x0, done")
        for label, move in (("fill", "flq2"), ("keep", "fsq2")):
            moves = (f"{move} f{n}, {32 * n}(x3)" for n in range(32))
            self.emit(";".join([f"{label}:", *moves, "jalr x0, 0(x1)"]))
        self.emit("first:")

    def below(self, limit):
        return self.rng.integers(limit, size=self.minions)

    def one_of(self, *values):
        return self.rng.choice(values, self.minions)

    def bits(self, *spans):
        """Random bits in each (high, low) span."""
        mask = sum((2 << high) - (1 << low) for high, low in spans)
        return operands.noise(self.rng, self.minions) & mask

    def write(self, csr, control, x31=0, *, offset=None, waits=()):
        """Write a CSR. `offset` is a place in the buffer, whose address goes into the word."""
        words = np.zeros((self.minions, 2), np.uint64)
        words[:, 0] = placed(control, 0) + placed(0 if offset is None else offset, 0)
        words[:, 1] = placed(x31, 0)
        self.record(csr, words.repeat(2, axis=0))
        self.emit(f"ld x5, 0(x3); ld x31, 8(x3); add x5, x5, x{0 if offset is None else 4}")
        self.emit(f"csrrw x0, {csr}, x5")
        for event in waits:
            self.emit(f"csrrwi x0, tensor_wait, {event}")

    def choose_rounding(self):
        self.write("frm", self.one_of(0, 0, 0, 0, 1, 2, 3, 4))

    def choose_mask(self):
        if self.rng.random() < 0.5:
            self.write("tensor_mask", self.bits((63, 0)))
            return
        size, start = self.bits((55, 48), (23, 16)), self.bits((63, 48), (31, 16))
        for low in (0, 32):
            size |= placed(self.below(40), low) | placed((self.below(5) - 2) % 256, low + 24)
            start |= placed((self.below(24) - 4) % 65536, low)
        writes = [("tensor_conv_size", size), ("tensor_conv_ctrl", start)]
        for n in self.rng.permutation(2):
            self.write(*writes[n])

    def fill_l1_scratchpad(self, data):
        offsets = self.share("scratchpad contents", data)
        for line in (0, 16, 32):
            self.write("tensor_load", line << 53 | 15, 64, offset=offsets + 64 * line, waits=[0])

    def fill_registers(self, data):
        self.record("register contents", data.repeat(2, axis=0))
        self.emit("jal x1, fill")

    def keep_l1_scratchpad(self, title):
        offsets = self.share(title, np.ones((self.minions, 48 * 64), np.uint8))
        for line in (0, 16, 32):
            control = line << 56 | 15 << 51 | 1 << 48
            self.write("tensor_store", control, 64, offset=offsets + 64 * line, waits=[STORE_DONE])
        self.keep_status(title)

    def keep_registers(self, title):
        self.record(title, np.zeros((self.harts, 1024), np.uint8))
        self.emit("jal x1, keep")
        self.keep_status(title)

    def keep_status(self, title):
        self.record(f"error, mask and flags of {title}", np.zeros((self.harts, 64), np.uint8))
        self.emit(
            "csrrw x5, tensor_error, x0; sd x5, 0(x3); csrrs x5, tensor_mask, x0; sd x5, 8(x3)"
        )
        if self.reads_flags:
            self.emit("csrrw x5, fflags, x0; sd x5, 16(x3)")

    def noise(self, words):
        return operands.noise(self.rng, (self.minions, words), np.uint32)

    def floats(self, words, dtype=np.float32):
        """Ordinary numbers. Minions differ in how many are edge cases, and how many are zero."""
        is_half = dtype == np.float16
        shape = self.minions, words * (1 + is_half)
        edges = (operands.halves if is_half else operands.singles)(self.rng, shape)
        values = self.rng.normal(size=shape).astype(dtype).view(edges.dtype)
        zeros = self.rng.choice([0.0, -0.0, -0.0], shape).astype(dtype).view(edges.dtype)
        for others, shares in ((edges, [0, 0, 0.02, 0.3, 1]), (zeros, [0, 0, 0.5, 0, 0, 0.95])):
            share = np.resize(shares, (self.minions, 1))
            values = np.where(self.rng.random(shape) < share, others, values)
        return values.view(np.uint32)
