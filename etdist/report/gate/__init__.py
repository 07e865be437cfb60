"""Decides which findings fail a project's CI, and writes them down for it."""
