"""Floating point as the chip does it, on lanes that hold the bits of each number."""
