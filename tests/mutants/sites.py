"""Rewrites kernel sources so that one build holds every mutant. A variable picks the one to run."""

import re
from typing import NamedTuple

MAGIC = 0x5EED_0F0A_11_C0DE  # the variable's value in the file, for finding it there
PRELUDE = f"""
#include <etsoc/isa/cacheops.h>
static volatile long mutant __attribute__((aligned(64), used)) = {MAGIC};
/* A negative number traps at that mutant's site, which shows whether the site is reached. */
#define MUTANT(n) (mutant == -(n) ? (__builtin_trap(), 0) : mutant == (n))
static inline void flush_all(uint64_t mask, uint64_t level, uint64_t at, uint64_t more,
                             uint64_t stride, uint64_t id)
{{
    for (uint64_t line = 0; line <= more; line++)
        flush_va(mask, level, at + line * stride, 0, stride, id);
}}
static inline void flush_bytes(enum cop_dest level, const volatile void *at, uint64_t size)
{{
    flush_all(0, level, (uint64_t)at, ((uint64_t)at % 64 + size) / 64, 64, 0);
}}
"""

_CALLEE = r"(?:[\w.:]|->|\((?:[^()]|\(\))*\)(?=\.|->))*?"
_WAITS = r"(?:\w*barrier\w*|evict\w*|hand_over|await|wait_f\w+|tensor_wait)"
_ARGUMENTS = r"\((?:[^()]|\((?:[^()]|\([^()]*\))*\))*\)"
_STATEMENT = r"(?:^ +|(?<=\) \{ ))"

# What to look for, the change in words, and the code in which mutant N makes that change.
CHANGES = [
    (r"\b(?P<it>FENCE|WAIT_[A-Z_0-9]+)$", "removed", "{{ if (!MUTANT({n})) {{ {it} }} }}"),
    (
        rf"{_STATEMENT}(?P<it>{_CALLEE}(?<![\w]){_WAITS}{_ARGUMENTS})(?=[;,])",
        "removed",
        "(MUTANT({n}) ? (void)0 : (void){it})",
    ),
    (r"^ +while \((?P<it>.*)\)(?= \{\}$|\n +;)", "tested once", "({it}) && !MUTANT({n})"),
    (r"\bevict\w*\(.*?(?P<it>to_L3)", "only to L2", "(MUTANT({n}) ? to_L2 : {it})"),
    (r"\bevict\w*\(.*?(?P<it>bytes / LINE_BYTES - 1)", "one line", "(MUTANT({n}) ? 0 : {it})"),
    (r"\bevict\(.*?(?P<it>bytes - 1)", "one line", "(MUTANT({n}) ? 0 : {it})"),
    (r"(?P<it>\bevict_va_all)\(", "a flush", "(MUTANT({n}) ? flush_all : {it})"),
    (r"(?P<it>\bevict)\(to_", "a flush", "(MUTANT({n}) ? flush_bytes : {it})"),
    (r"\bawait\((?P<it>due|least|posts)\)", "for one less", "{it} - ({it} && MUTANT({n}))"),
    (r"% (?P<it>shires) == 0", "for one shire", "(MUTANT({n}) ? 1 : {it})"),
    (
        r"(?P<it>et_barrier_shires\(mask\))",
        "in one shire",
        "(MUTANT({n}) ? (void)et_barrier(ET_BARRIER_SHIRE) : (void){it})",
    ),
]


class Site(NamedTuple):
    number: int
    file: str
    line: int
    code: str
    change: str
    nth: int  # among those of its file that look the same

    @property
    def name(self):
        """It outlasts edits to other lines."""
        return f"{self.file}: {self.code}{f' #{self.nth + 1}' * bool(self.nth)}: {self.change}"


def rewrite(file, text, sites):
    """Return the new text, and add its sites to the list."""
    edits = []
    for pattern, change, template in CHANGES:
        for match in re.finditer(pattern, text, re.M):
            line = text.count("\n", 0, match.start("it"))
            code = text.splitlines()[line].strip()
            nth = sum(each[1:2] + each[3:5] == (file, code, change) for each in sites)
            sites.append(Site(len(sites) + 1, file, line + 1, code, change, nth))
            edits.append((*match.span("it"), template, len(sites)))
    # Inner edits come first, and lengthen those around them.
    done = []
    for start, end, template, number in sorted(edits, key=lambda edit: edit[1] - edit[0]):
        low = start + sum(growth for at, growth in done if at <= start)
        high = end + sum(growth for at, growth in done if at <= end)
        new = template.format(n=number, it=text[low:high])
        text = text[:low] + new + text[high:]
        done.append((end, len(new) - (high - low)))
    return text
