"""Simulated cards behind the driver's device nodes, for programs that were built for real ones."""
