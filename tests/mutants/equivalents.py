"""The mutants that no order can make go wrong, each with the reason."""

from fnmatch import fnmatchcase

# Patterns for the demo and for the site's name.
EQUIVALENTS = [
    ("race", "*", "with padding, no hart shares a line"),
    ("matmul", "*TENSOR_STORE_WAIT*", "the next FMA waits for the store, and so does the firmware"),
    ("attention", "*wait_for_sibling(); #3*", "it only takes credits that the firmware resets"),
    ("exchange", "*one line", "the range is one line"),
    ("lock", "*one line", "the range is one line"),
    ("tree", "*TENSOR_REDUCE_WAIT*", "a transfer holds up every use of the registers"),
]


def why_equivalent(demo, site):
    for demos, sites, reason in EQUIVALENTS:
        if fnmatchcase(demo, demos) and fnmatchcase(site.name, sites):
            return reason
    return None
