"""Kernels with their inputs and NumPy references. The demos and the benchmark share them."""
