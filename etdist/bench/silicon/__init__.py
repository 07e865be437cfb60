"""Benchmarks that were measured on real cards, to hold the timing model against."""
