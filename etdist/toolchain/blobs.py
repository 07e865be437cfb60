"""Makes an object file of any file's bytes, as `objcopy -I binary` does."""

from __future__ import annotations

import os
import re
import tempfile
from pathlib import Path

from etdist.toolchain.assembler import assemble
from etdist.toolchain.options import Options


def object_of(file: str, section: str, is_writable: bool, alignment: int) -> bytes:
    """Its symbols are named after the path as it was typed, folders included."""
    name = "_binary_" + re.sub(rb"[^A-Za-z0-9]", b"_", os.fsencode(file)).decode()
    with tempfile.TemporaryDirectory(prefix="etdist-") as scratch:
        # A link spares the assembler whatever characters the name has.
        (link := Path(scratch) / "blob").symlink_to(Path(file).absolute())
        text = f"""
            .section {section}, "{"aw" if is_writable else "a"}", @progbits
            .balign {alignment}
            .globl {name}_start, {name}_end, {name}_size
            {name}_start: .incbin "{link}"
            {name}_end:
            .set {name}_size, {link.stat().st_size}
        """
        return assemble(text, Path(file), Options())[0]
