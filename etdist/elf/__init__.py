"""Kernel ELF files: what to load, and what its addresses are called."""

from etdist.elf.kernel import Elf

__all__ = ["Elf"]
