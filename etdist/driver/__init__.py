"""Runs commands on a chip. It knows addresses, and nothing of buffers or files."""
