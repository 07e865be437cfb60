"""Looks for schedules that make a kernel fail, and shrinks the one that it finds."""
