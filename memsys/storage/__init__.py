"""The true value of memory: extents, their table, and the homes that serve them."""
