"""A test program: assembly text, its memory, and what the reference leaves in that memory.

The memory has blocks that all harts share, then a row of records for each hart. x4 holds its
address and x3 that of the hart's current record. Records are whole lines, since caches are not
coherent.
"""

import functools
import os
import re

import numpy as np

from tests.shires.reference.interpreter import interpret

SEEDS = range(int(os.environ.get("DIFFERENTIAL_SEEDS", "1")))


def in_lines(data):
    """Rows of bytes, padded to whole cache lines."""
    rows = np.ascontiguousarray(data).reshape(len(data), -1).view(np.uint8)
    return np.pad(rows, [(0, 0), (0, -rows.shape[1] % 64)])


class Program:
    def __init__(self, shires=1):
        self.shires, self.harts = shires, 64 * shires
        self.body, self.blocks, self.records = [], [], []

    def emit(self, text):
        self.body += [line.strip() for line in re.split("[;\n]", text) if line.strip()]

    def label(self):
        return f"L{len(self.body)}"

    def share(self, title, data):
        """Add a block, and return the offset from x4 of each of its rows."""
        start, rows = sum(block.size for _, block in self.blocks), in_lines(data)
        self.blocks.append((title, rows))
        return start + rows.shape[1] * np.arange(len(rows), dtype=np.uint64)

    def record(self, title, data):
        """Give each hart a row of `data`, and point x3 at it."""
        if self.records:
            self.emit(f"addi x3, x3, {self.records[-1][1].shape[1]}")
        self.records.append((title, in_lines(data)))

    @property
    def memory(self):
        rows = np.hstack([rows for _, rows in self.records])
        return b"".join(block.tobytes() for _, block in self.blocks) + rows.tobytes()

    @property
    def lines(self):
        return [
            "csrrs x3, hartid, x0",
            f"li x5, {sum(rows.shape[1] for _, rows in self.records)}",
            "mul x3, x3, x5",
            f"li x5, {sum(block.size for _, block in self.blocks)}",
            "add x3, x3, x5",
            "add x3, x3, x4",
            *self.body,
            "done:",
        ]

    @functools.cached_property
    def expected(self):
        return interpret(self.lines, self.memory, range(self.harts))

    def parts(self, memory):
        """Each block and record of a memory image, with its title."""
        rest = np.frombuffer(memory, np.uint8)
        for title, block in self.blocks:
            yield title, rest[: block.size].reshape(block.shape)
            rest = rest[block.size :]
        rest = rest.reshape(self.harts, -1)
        for title, rows in self.records:
            yield title, rest[:, : rows.shape[1]]
            rest = rest[:, rows.shape[1] :]

    def check(self, memory):
        assert self.expected != self.memory, "the program shows nothing"
        differences = self.differences(memory)
        assert not differences, "\n".join([f"{len(differences)} parts differ", *differences[:20]])

    def differences(self, memory):
        """A line for each part of `memory` that is not as the reference left it."""
        found = []
        images = map(self.parts, (self.memory, self.expected, memory))
        for (title, before), (_, expected), (_, actual) in zip(*images, strict=True):
            if len(wrong := np.argwhere(expected.view("u4") != actual.view("u4"))):
                row, word = wrong[0]
                inputs = " ".join(f"{each:x}" for each in before.view("u4")[row, :48])
                found.append(
                    f"{title}: {len(wrong)} words differ; row {row}, byte {4 * word} is "
                    f"{actual.view('u4')[row, word]:#x}, not {expected.view('u4')[row, word]:#x}; "
                    f"the row began as {inputs}"
                )
        return found
