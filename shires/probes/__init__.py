"""Probes: what a debugger or a profiler sees of each instruction. They never change a run."""
