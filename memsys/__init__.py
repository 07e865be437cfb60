"""The memory system: address map, caches that hold data, and the homes of lines."""
