"""Runs the programs inside the ziglang wheel."""

from __future__ import annotations

import logging
import subprocess
from pathlib import Path

from etdist.errors import InputError
from etdist.toolchain import environment
from etdist.toolchain.locations import ZIG

log = logging.getLogger(__name__)

TARGET = ("--target=riscv64-unknown-elf", "-mabi=lp64f", "-Qunused-arguments")


def run(*arguments: str | Path, stdin: str = "") -> str:
    """A tool's output. Its errors become an InputError, and its warnings are logged."""
    result = subprocess.run(
        [ZIG, *arguments], input=encode(stdin), capture_output=True, env=environment.for_tools()
    )
    messages = result.stderr.decode(errors="replace").strip()
    if result.returncode:
        raise InputError(messages or f"{arguments[0]} ended with status {result.returncode}")
    if messages:
        log.warning("%s", messages)
    return decode(result.stdout)


def as_operand(path: Path) -> str:
    """A file's name, such that it cannot pass for a flag or for a file of flags."""
    return str(path.absolute() if str(path).startswith(("-", "@")) else path)


def encode(text: str) -> bytes:
    return text.encode(errors="surrogateescape")


def decode(data: bytes) -> str:
    """Text in any ASCII-based encoding, such that encode gives its bytes back."""
    return data.decode("utf-8-sig", errors="surrogateescape").replace("\r\n", "\n")
