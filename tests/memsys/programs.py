"""Random programs for the litmus interpreter."""

import itertools
import random
from typing import NamedTuple

from tests.litmus.interpreter import HARTS, L2, L3, LINE, PAGE, Op, Outcome, scratchpad, signal
from tests.memsys.model import WORDS, Chip, is_dram

SHIRES = 4
SCRATCHPAD_PAGES = 2048
FENCE = Op("fence")


class Case(NamedTuple):
    program: dict
    lines: list
    answer: Outcome | None = None


class Author:
    def __init__(self, seed, dram, harts, lines):
        """Lines crowd into few pages, and harts into few shires. The last shire never runs."""
        self.rng, self.values = random.Random(seed), itertools.count(1)
        candidates = [HARTS * shire + n for shire in range(SHIRES - 1) for n in (0, 1, 2)]
        self.program = {hart: [] for hart in sorted(self.rng.sample(candidates, harts))}
        pages = [dram, dram + PAGE, dram + 2 * PAGE, *map(scratchpad, range(SHIRES))]
        pages = self.rng.sample(pages, self.rng.randint(1, min(lines, 4)))
        self.lines = self.rng.sample([p + LINE * n for p in pages for n in range(lines)], lines)

    def push(self, line, name="evict", level=L3):
        return [Op(name, line, level if is_dram(line) else L2), Op("wait_cacheops")]

    def access(self, hart, name, address):
        """With a value that no other write has, and whatever wait it needs."""
        line = address & -LINE
        if not is_dram(line):
            name = {"loadl": "loadg", "storel": "storeg", "amoaddl": "amoaddg"}.get(name, name)
        if hart % 2:
            name = {"loaded": "load", "store_piece": "store", "store_line": "store"}.get(name, name)
        if name == "loaded":
            return [Op("tensor_load", line), Op("wait_load"), Op(name, address)]
        if name in ("store_piece", "store_line"):
            address &= -16 if name == "store_piece" else -LINE
            return [Op(name, address, next(self.values)), Op("wait_store")]
        is_read = name.startswith("load") or name == "amoorg"
        return [Op(name, address, 0 if is_read else next(self.values))]


CACHED = ["load", "load", "store", "store", "loadl", "storel", "amoaddl"]
GLOBAL_READS = ["loadg", "amoorg"]
GLOBAL_WRITES = ["storeg", "post_amoswapg", "post_amoaddg", "amoswapg", "amoaddg"]
TENSOR_WRITES = ["store_piece", "store_line"]


def racy(seed, dram):
    """A few harts do a few things to two lines, with no regard for each other."""
    rng = random.Random(-seed)
    author = Author(seed, dram, harts=rng.choice([2, 3, 3]), lines=2)
    names = 3 * GLOBAL_READS + GLOBAL_WRITES + rng.choice([[], [], CACHED, CACHED + TENSOR_WRITES])
    for hart, ops in author.program.items():
        # A shire that has fetched a page answers later reads from its view.
        ops += [Op("read_pages", line, 1) for line in author.lines if rng.random() < 0.8]
        for _ in range(8 // len(author.program) + 1):
            line = rng.choice(author.lines)
            ops += author.access(hart, rng.choice(names), line + rng.choice([0, 0, 16]))
            push = author.push(line, rng.choice(["evict", "flush"]), rng.choice([L2, L3, L3]))
            ops += rng.choice([[], [], [FENCE], [FENCE, *push] if "load" in names else []])
    return Case(author.program, author.lines)


def _work_on_line(author, line):
    """Operations whose results depend on no order between harts, as (hart, operations)."""
    rng, harts = author.rng, list(author.program)
    owners = [rng.choice(harts) for _ in range(WORDS)]
    role = rng.choice(["owned", "owned", "read", "global", "global", "local", "sum", "pieces"])
    if role == "local":
        owners = [
            rng.choice([h for h in harts if h // HARTS == owners[0] // HARTS]) for _ in owners
        ]
    for _ in range(rng.randrange(12)):
        word = rng.randrange(WORDS)
        hart, address = owners[word], line + 4 * word
        if role == "owned":
            # An evict after each run of one kind, since kinds do not see each other's writes.
            hart, name = owners[0], rng.choice(CACHED + GLOBAL_WRITES + TENSOR_WRITES + ["loaded"])
            ops = [*author.access(hart, name, address), FENCE, *author.push(line)]
        elif role == "read":
            ops = author.access(hart, rng.choice(["load", "loadl", "loaded", "loadg"]), address)
        elif role == "global":
            ops = author.access(hart, rng.choice(GLOBAL_READS + GLOBAL_WRITES), address)
        elif role == "local":
            ops = author.access(hart, rng.choice(["loadl", "storel", "amoaddl"]), address)
        elif role == "sum":
            ops = author.access(hart, "post_amoaddg", line)
        else:
            hart = owners[word // 4]
            ops = author.access(hart, "storeg" if hart % 2 else "store_piece", address)
            if hart % 2:
                continue
        yield hart, ops


def _barrier(author, number, counter):
    """Credits from everyone to everyone, or a count in memory that everyone watches."""
    harts, rng = list(author.program), author.rng
    if counter is None:
        gives = [signal(hart, number % 2) for hart in harts]
        return {hart: gives + [Op("wait_credit", 0, number % 2)] * len(harts) for hart in harts}
    goal = (number + 1) * len(harts)
    return {
        hart: [
            Op("post_amoaddg", counter, 1),
            Op(rng.choice(["until", "until_loadg"]), counter, goal),
        ]
        for hart in harts
    }


def _clutter(author, dram, fills_view):
    """Reads that displace lines from the caches, or pages from a shire's view."""
    rng = author.rng
    if fills_view and rng.random() < 0.1:
        homes = sorted({hart // HARTS for hart in author.program})  # others need no fetch
        return [Op("read_pages", scratchpad(n) + PAGE - LINE, SCRATCHPAD_PAGES) for n in homes]
    return rng.choice(
        [[], [Op("delay", 0, rng.randrange(3000))], [Op("read_lines", dram + 8 * PAGE, 12)]]
    )


def synchronised(seed, dram, phases=6, fills_view=False):
    """In each phase a line has one use. Then all harts publish, and meet at a barrier."""
    author = Author(seed, dram, harts=2 + seed % 7, lines=8)
    rng, program, (*lines, spare) = author.rng, author.program, author.lines
    counter = rng.choice([None, spare])
    chip, results = Chip(), {hart: [] for hart in program}

    def add(hart, ops):
        program[hart] += ops
        results[hart] += [each for op in ops if (each := chip.execute(hart, op)) is not None]

    for phase in range(phases):
        work = [list(_work_on_line(author, line)) for line in lines]
        touched = {hart: set() for hart in program}
        while pending := [each for each in work if each]:
            hart, ops = rng.choice(pending).pop(0)
            touched[hart].add(ops[0].address & -LINE)
            add(hart, ops)
        for hart, barrier in _barrier(author, phase, counter).items():
            add(hart, [*_clutter(author, dram, fills_view), FENCE])
            for line in sorted(touched[hart]):
                add(hart, author.push(line))
            program[hart] += barrier
    memory = (*chip.memory(lines), (phases * len(program) if counter else 0, *[0] * (WORDS - 1)))
    return Case(program, author.lines, Outcome(tuple(map(tuple, results.values())), memory))
