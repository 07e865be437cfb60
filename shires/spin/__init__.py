"""Spins: loops that change nothing. A hart in one is parked until it might see something new."""
