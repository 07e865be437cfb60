"""Typed expressions that write LLVM IR as they are evaluated."""
