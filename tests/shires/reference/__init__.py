"""A slow model of a hart in plain Python, for checking the simulator against.

It reads assembly text, imports nothing from the simulator, and has one flat memory.
"""
