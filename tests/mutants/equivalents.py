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
    (
        "lock",
        "lock.c: evict_and_wait*);: [ro]*",
        "each holder has dropped its copy before it unlocks",
    ),
    ("pipeline", "*WAIT_TENSOR_STORE*", "the accumulator and the push both wait for the store"),
    ("pipeline", "*WAIT_TENSOR_FMA #2*", "a tensor store waits for the FMA before it"),
    ("pipeline", "*tiles.h: FENCE #2*", "its global stores write only C, which no hart reads"),
    ("scan", "*one line", "a value is 8 bytes"),
    ("scan", "*hand_over(*value)*", "a slot is used once"),
    ("scan", "*a flush", "a slot is used once"),
    ("migrate", "*await(*", "await_any has seen the condition hold"),
    ("migrate", "*threads.h: chip.barrier*", "nothing happens between it and that of start()"),
]


def why_equivalent(demo, site):
    for demos, sites, reason in EQUIVALENTS:
        if fnmatchcase(demo, demos) and fnmatchcase(site.name, sites):
            return reason
    return None
