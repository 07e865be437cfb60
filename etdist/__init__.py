"""A simulator of the ET-SoC-1."""
