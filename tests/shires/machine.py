"""Runs test programs on the simulator or on the vendor's emulator."""

import struct

import numpy as np

from etdist.bench.sys_emu import SysEmu
from etdist.toolchain import compile_kernel
from tests.shires.program import Program

START = [".option norvc", ".option norelax", ".section .text.init", ".globl _start", "_start:"]
END = ["li a0, 8", "li a1, 0", "li a2, 0", "ecall"]


def build(folder, lines):
    """An ELF in which only the instructions that are spelt as compressed are compressed."""
    lines = [f".option rvc; {s}; .option norvc" if s.startswith("c.") else s for s in lines]
    source = folder / "kernel.S"
    source.write_text("\n".join([*START, *lines, ""]))
    return compile_kernel([source])


class Machine:
    def __init__(self, device, folder, **options):
        self.device, self.folder, self.options = device, folder, options
        self.is_sys_emu = isinstance(device, SysEmu)

    def load(self, lines):
        return self.device.load(build(self.folder, lines))

    def launch(self, kernel, args, shires=1):
        self.device.launch(kernel, args, shires=(1 << shires) - 1, timeout=60, **self.options)

    def run(self, program):
        """The program's memory after it has run."""
        kernel = self.load(["ld x4, 0(a0)", *program.lines, *END])
        buffer = self.device.upload(program.memory)
        args = struct.pack("<Q", buffer.address)
        self.launch(kernel, args, program.shires)
        memory = self.device.download(buffer, np.uint8).tobytes()
        buffer.free()
        return memory

    def observe(self, code, *, shires=1, harts=None):
        """Run `code` on the first `harts` harts, and return each one's s2 to s9.

        It starts with the hart's number in s0, and in s1 the address of 1 KB of its own, which
        is 128-byte aligned and holds the doublewords 100, 101, 102 and so on.
        """
        program = Program(shires)
        own = np.concatenate([np.zeros(16, np.int64), np.arange(100, 228)])
        program.record("results and own memory", np.tile(own, (program.harts, 1)))
        program.emit(f"csrr s0, hartid; li t0, {harts or program.harts}; bgeu s0, t0, done")
        program.emit(f"addi s1, x3, 128; {code}")
        program.emit(";".join(f"sd s{2 + n}, {8 * n}(x3)" for n in range(8)))
        rows = np.frombuffer(self.run(program), np.int64).reshape(program.harts, -1)
        return rows[:harts, :8].tolist()
