"""What programs use: a Device, with its buffers, kernels and streams."""
