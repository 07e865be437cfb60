"""Translates guest code to host code, through LLVM."""
