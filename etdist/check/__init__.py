"""The race checker.

A checked launch takes a census of how each line is used. Only lines that are shared, or otherwise
suspect, can hold a race; if there are any, the launch is replayed with those lines watched.
"""
