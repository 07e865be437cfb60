"""Digests of the memory that sys_emu, the vendor's emulator, leaves after each test program.

They let a machine without sys_emu compare with it. Each is stored with a digest of its program.
"""

import hashlib
import json
import os
from pathlib import Path

import filelock
import pytest

from shires.isa import INSTRUCTIONS

FILE = Path(__file__).with_name("sys_emu_digests.json")
IS_RENEWING = bool(os.environ.get("RENEW_DIGESTS"))
RENEWAL = "RENEW_DIGESTS=1 SYS_EMU=/path/to/sys_emu pytest tests/shires -k sys_emu"


def _digest(data):
    return hashlib.sha256(data).hexdigest()[:32]


def _program_digest(program):
    """Of the text, the memory and the encodings, but of nothing that the toolchain decides.

    The assembler and the decoder share one table, so only sys_emu can find a wrong bit in it.
    """
    used = sorted({line.split()[0] for line in program.lines} & INSTRUCTIONS.keys())
    encodings = [
        [each.match, {name: [field.pieces, field.bias] for name, field in each.fields.items()}]
        for each in map(INSTRUCTIONS.get, used)
    ]
    text = json.dumps([program.shires, program.lines, encodings], sort_keys=True)
    return _digest(text.encode() + program.memory)


class Digests:
    def __init__(self, lock_folder, file=FILE):
        self._file, self._lock = file, filelock.FileLock(lock_folder / "digests.lock")

    def _read(self):
        with self._lock:
            return json.loads(self._file.read_text())

    def renew(self, name, program, memory):
        """`memory` must come from sys_emu."""
        entry = {"program": _program_digest(program), "result": _digest(memory)}
        with self._lock:
            entries = self._read() | {name: entry}
            self._file.write_text(json.dumps(entries, indent=1, sort_keys=True) + "\n")

    def check(self, name, program, memory):
        entry = self._read().get(name, {})
        if entry.get("program") != _program_digest(program):
            cause = "has changed since its digest was stored" if entry else "has no digest"
            pytest.fail(f"The program of {name} {cause}. Get one from sys_emu:\n  {RENEWAL}")
        if entry["result"] != _digest(memory):
            pytest.fail(f"The program of {name} left other bytes on sys_emu than it did here.")
