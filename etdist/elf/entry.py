"""What the compiler and the reader of argument types agree on."""

ENTRY_FUNCTIONS = ("entry_point", "main", "_start")
"""The first of these that a kernel defines gets its arguments."""

TYPE_SECTION = ".etdist.arguments."
"""With a function's name after it, the section where `etdist cc` keeps that function's type."""
