"""Runs kernels on sys_emu, the vendor's emulator, through the methods of a Device.

Each launch is a new process. Buffers carry over; a kernel's own data and the scratchpads do not.
Prints are dropped.
"""

from __future__ import annotations

import os
import shutil
import struct
import subprocess
import tempfile
import time
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import DTypeLike, NDArray

from etdist.api.arguments import pack
from etdist.elf import Elf
from etdist.errors import Error, InputError
from etdist.host.values import as_bytes
from etdist.toolchain import SOURCE_SUFFIXES, compile_kernel
from memsys.state import MAX_HARTS

ALL_SHIRES = 0xFFFF_FFFF
LINE_BYTES = 64
PAGE_BYTES = 4096

_RESET_ADDRESS = 0x80_0000_1000
_ARGUMENTS = 0x80_0400_0000
_ENVIRONMENT = _ARGUMENTS + PAGE_BYTES
_ENTRY_POINTER = _ENVIRONMENT + LINE_BYTES
_ENDINGS = _ENVIRONMENT + PAGE_BYTES
_KERNELS = range(0x80_0580_1000, 0x80_1000_0000)
_LARGEST_BUFFER = 2**31 - 1  # sys_emu reads a dump's size as an int
_USER_ECALL = 8
_RETURN_SYSCALL = 8


class Ending(NamedTuple):
    """The trap that ended a hart. A normal return is one too: syscall 8."""

    hart: int
    cause: int
    pc: int
    trap_value: int
    a0: int
    a1: int
    a2: int

    @property
    def is_success(self) -> bool:
        returned = self.cause == _USER_ECALL and self.a0 == _RETURN_SYSCALL
        return returned and self.a1 >= 0 and self.a2 == 0

    def __str__(self) -> str:
        if self.cause != _USER_ECALL:
            what = f"trapped with cause {self.cause}"
        elif self.a0 != _RETURN_SYSCALL:
            what = f"made syscall {self.a0}, which the boot code lacks,"
        else:
            what = "aborted" if self.a2 else f"returned {self.a1}"
        return f"hart {self.hart} {what} at {self.pc:#x}"


class SysEmuError(Error):
    """A launch failed. `failures` lists the harts that trapped, aborted or returned an error."""

    def __init__(self, message: str, failures: Sequence[Ending] = ()) -> None:
        super().__init__(f"sys_emu: {message}")
        self.failures = failures


@dataclass(frozen=True)
class EmulatorBuffer:
    address: int
    nbytes: int
    file: Path
    """This file holds the contents. It may be shorter than the buffer."""

    def free(self) -> None:
        self.file.unlink(missing_ok=True)


class EmulatorKernel(NamedTuple):
    address: int
    elf: Elf


class EmulatorRun(NamedTuple):
    seconds_on_host: float
    log: str


class SysEmu:
    """Stands in for a Device. `options` go to sys_emu as they are, such as `["-mem_check"]`."""

    def __init__(self, binary: str | Path | None = None, options: Sequence[str] = ()) -> None:
        name = binary or os.environ.get("SYS_EMU", "")
        found = shutil.which(name)
        if not found:
            raise InputError(f"SYS_EMU must name the sys_emu program, but it is {str(name)!r}")
        self._command = [str(Path(found).absolute()), *options]
        self._boot = Elf.parse(_boot_code(), "the boot code")
        self._scratch = tempfile.TemporaryDirectory(prefix="etdist-")
        self._folder = Path(self._scratch.name)
        self._buffers: list[EmulatorBuffer] = []
        self._next_address = _KERNELS.stop

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def close(self) -> None:
        self._scratch.cleanup()

    def load(self, kernel: str | Path | bytes, flags: Sequence[str] = ()) -> EmulatorKernel:
        if isinstance(kernel, bytes):
            elf = Elf.parse(kernel, "the kernel")
        elif Path(kernel).suffix in SOURCE_SUFFIXES:
            elf = Elf.parse(compile_kernel([Path(kernel)], flags), Path(kernel).name)
        else:
            elf = Elf.read(kernel)
        start = elf.start if elf.start in _KERNELS else _KERNELS.start
        if start + elf.size > _KERNELS.stop or not (start == elf.start or elf.relocatable):
            raise InputError(f"{elf.name} must fit from {_KERNELS.start:#x} to {_KERNELS.stop:#x}")
        return EmulatorKernel(start, elf)

    def alloc(
        self, shape: int | tuple[int, ...], dtype: DTypeLike = np.uint8, *, name: str = ""
    ) -> EmulatorBuffer:
        nbytes = int(np.prod(shape)) * np.dtype(dtype).itemsize
        if not 0 <= nbytes <= _LARGEST_BUFFER:
            raise InputError(f"sys_emu cannot hold a buffer of {nbytes} bytes")
        buffer = EmulatorBuffer(
            self._next_address, nbytes, self._folder / f"{self._next_address:x}"
        )
        buffer.file.touch()
        self._buffers.append(buffer)
        self._next_address += (nbytes // PAGE_BYTES + 1) * PAGE_BYTES
        return buffer

    def upload(self, data: Any, *, name: str = "") -> EmulatorBuffer:
        array = as_bytes("data to upload", data)
        buffer = self.alloc(array.nbytes)
        array.tofile(buffer.file)
        return buffer

    def download(self, buffer: EmulatorBuffer, dtype: DTypeLike = np.uint8) -> NDArray[Any]:
        os.truncate(buffer.file, buffer.nbytes)
        return np.fromfile(buffer.file, dtype)

    def launch(
        self,
        kernel: EmulatorKernel,
        args: bytes | list[Any] = b"",
        shires: int | None = None,
        timeout: float | None = None,
    ) -> EmulatorRun:
        """As on the chip, a trap ends only its hart. Buffers can be downloaded after one."""
        shires = ALL_SHIRES if shires is None else shires
        if isinstance(args, list):
            args = [np.uint64(a.address) if isinstance(a, EmulatorBuffer) else a for a in args]
        arguments = pack(args, kernel.elf).data
        if len(arguments) > PAGE_BYTES:
            raise InputError(f"the arguments take {len(arguments)} bytes; {PAGE_BYTES} fit")
        endings = EmulatorBuffer(_ENDINGS, MAX_HARTS * LINE_BYTES, self._folder / "endings")
        endings.file.write_bytes(b"")
        self._buffers = [buffer for buffer in self._buffers if buffer.file.exists()]
        fixed = {
            _RESET_ADDRESS: self._boot.image(_RESET_ADDRESS),
            kernel.address: kernel.elf.image(kernel.address),
            _ARGUMENTS: arguments,
            _ENVIRONMENT: struct.pack("<4HQI", 0, 1, 0, 0, shires, 600),
            _ENTRY_POINTER: struct.pack("<Q", kernel.address + kernel.elf.entry - kernel.elf.start),
        }
        command = [*self._command, "-sp_dis", "-minions", "0xffffffff", "-shires", hex(shires)]
        command += ["-max_cycles", str(2**40), *self._memory_options(fixed, endings)]

        started = time.perf_counter()
        try:
            process = subprocess.run(
                command,
                cwd=self._folder,
                stdin=subprocess.DEVNULL,
                stdout=subprocess.PIPE,
                stderr=subprocess.STDOUT,
                errors="replace",
                timeout=timeout,
            )
        except subprocess.TimeoutExpired:
            raise SysEmuError(f"still running after {timeout} s") from None
        except OSError as error:
            raise InputError(f"cannot run {command[0]}: {error.strerror}") from None
        run = EmulatorRun(time.perf_counter() - started, process.stdout)
        _check(self.download(endings, np.int64), shires, process)
        return run

    def _memory_options(self, fixed: dict[int, bytes], endings: EmulatorBuffer) -> list[str]:
        # File names are relative, because sys_emu splits these options at commas.
        options = []
        for address, content in fixed.items():
            (self._folder / f"{address:x}").write_bytes(content)
            options += ["-file_load", f"{address:#x},{address:x}"]
        for buffer in (endings, *self._buffers):
            options += ["-file_load", f"{buffer.address:#x},{buffer.file.name}"]
            options += ["-dump_addr", hex(buffer.address), "-dump_size", str(buffer.nbytes)]
            options += ["-dump_file", buffer.file.name]
        return options


def _boot_code() -> bytes:
    addresses = {
        "ARGUMENTS": _ARGUMENTS,
        "ENVIRONMENT": _ENVIRONMENT,
        "ENTRY_POINTER": _ENTRY_POINTER,
        "ENDINGS": _ENDINGS,
    }
    flags = [f"-D{name}={address:#x}" for name, address in addresses.items()]
    flags.append(f"-Wl,--defsym=BASE_ADDRESS={_RESET_ADDRESS:#x}")
    return compile_kernel([Path(__file__).with_name("boot.S")], flags)


def _check(
    records: NDArray[np.int64], shires: int, process: subprocess.CompletedProcess[str]
) -> None:
    endings = [
        Ending(hart, *fields)
        for hart, (*fields, has_ended, _) in enumerate(records.reshape(MAX_HARTS, -1).tolist())
        if has_ended
    ]
    if failures := [ending for ending in endings if not ending.is_success]:
        raise SysEmuError(str(failures[0]), failures)
    if process.returncode or len(endings) != shires.bit_count() * 64:
        last_lines = " | ".join(process.stdout.splitlines()[-3:])
        raise SysEmuError(f"stopped early with exit status {process.returncode}: {last_lines}")
