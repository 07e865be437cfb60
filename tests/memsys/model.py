"""The chip's memory, as plainly as it can be written, for the programs of the litmus interpreter.

A line is 16 words; None stands for a word that a partial line lacks. No cache is ever full, but a
partial line may leave at any time. An evict, a flush or a tensor store includes its wait. A write
below the L2 is posted: it lands at any time, in order with the shire's other accesses to its line.
"""

from tests.litmus.interpreter import HARTS, L3, LINE, Outcome

WORDS = LINE // 4
ZEROS, NOTHING = (0,) * WORDS, (None,) * WORDS
WORDS_STORED = {"store_piece": 4, "store_line": WORDS}
NO_EFFECT = {
    "delay",
    "tensor_load",
    "wait_cacheops",
    "wait_store",
    "wait_load",
    "read_lines",
    "read_pages",
}


def merge(old, new):
    return tuple(a if b is None else b for a, b in zip(old, new, strict=True))


def is_dram(line):
    return line >> 32 != 0


class Chip(dict):
    """Keys are (part, owner, line). The values of "l1" and "l2" are (words, is_dirty)."""

    def home(self, shire, line):
        while self.get(("posted", shire, line)):
            self.land(shire, line)
        return self.get(("home", 0, line), ZEROS)

    def post(self, shire, line, words, hart=None, is_sum=False):
        key = "posted", shire, line
        self[key] = (*self.get(key, ()), (words, hart, is_sum))

    def land(self, shire, line):
        (words, _, is_sum), *rest = self.pop(("posted", shire, line))
        old = self.get(("home", 0, line), ZEROS)
        if is_sum:
            words = [a + (b or 0) for a, b in zip(old, words, strict=True)]
        self["home", 0, line] = merge(old, words)
        if rest:
            self["posted", shire, line] = tuple(rest)

    def push_l2(self, shire, line, keeps_copy=False):
        words, is_dirty = self.pop(("l2", shire, line), (NOTHING, False))
        if is_dirty:
            self.post(shire, line, words)
        if keeps_copy and None not in words:
            self["l2", shire, line] = words, False

    def push_partial(self, shire, line):
        if None in self.get(("l2", shire, line), (ZEROS,))[0]:
            self.push_l2(shire, line)

    def read_l2(self, shire, line):
        if not is_dram(line):
            return self.home(shire, line)
        self.push_partial(shire, line)
        if ("l2", shire, line) not in self:
            self["l2", shire, line] = self.home(shire, line), False
        return self["l2", shire, line][0]

    def push_l1(self, hart, line, keeps_copy=False):
        words, is_dirty = self.pop(("l1", hart, line), (None, False))
        if is_dirty and is_dram(line):
            self.push_partial(hart // HARTS, line)
            self["l2", hart // HARTS, line] = words, True
        elif is_dirty:
            self.post(hart // HARTS, line, words)
        if keeps_copy and words:
            self["l1", hart, line] = words, False

    def read_l1(self, hart, line):
        if ("l1", hart, line) not in self:
            self["l1", hart, line] = self.read_l2(hart // HARTS, line), False
        return self["l1", hart, line][0]

    def coalesce(self, shire, line, words):
        old, is_dirty = self.get(("l2", shire, line), (NOTHING, False))
        words = merge(old if is_dirty else NOTHING, words)
        self["l2", shire, line] = words, True
        if None not in words or line >> 23 == 0x100 + shire:
            self.push_l2(shire, line)

    def keys_of(self, part, owner):
        return [line for kind, whose, line in self if (kind, whose) == (part, owner)]

    def execute(self, hart, op):
        """Returns the result, if the operation has one."""
        name, shire, line, word = op.name, hart // HARTS, op.address & -LINE, op.address % LINE // 4
        span = range(word, word + WORDS_STORED.get(name, 1))
        words = tuple(op.value if n in span else None for n in range(WORDS))
        match name:
            case "load":
                return self.read_l1(hart, line)[word]
            case "loadl" | "loaded":
                return self.read_l2(shire, line)[word]
            case "loadg" | "amoorg":
                return self.home(shire, line)[word]
            case "store":
                self["l1", hart, line] = merge(self.read_l1(hart, line), words), True
            case "storel":
                self["l2", shire, line] = merge(self.read_l2(shire, line), words), True
            case "amoaddl":
                old = self.read_l2(shire, line)[word]
                self.execute(hart, op._replace(name="storel", value=old + op.value))
                return old
            case "storeg" | "post_amoswapg" | "post_amoaddg":
                self.post(shire, line, words, hart, name == "post_amoaddg")
            case "amoswapg" | "amoaddg":
                old = self.home(shire, line)[word]
                self.post(shire, line, words, hart, name == "amoaddg")
                self.land(shire, line)
                return old
            case "store_piece" | "store_line":
                self.coalesce(shire, line, words)
            case "evict" | "flush":
                self.push_l1(hart, line, name == "flush")
                if op.value == L3 or not is_dram(line):
                    self.push_l2(shire, line, name == "flush")
                    self.home(shire, line)
            case "fence":
                for each in self.keys_of("posted", shire):
                    while any(hart == who for _, who, _ in self.get(("posted", shire, each), ())):
                        self.land(shire, each)
            case _:
                assert name in NO_EFFECT, op
        return None

    def memory(self, lines):
        return tuple(self.get(("home", 0, line), ZEROS) for line in lines)


def _moves(chip, program, results):
    """Every state that one step leads to, without contradicting `results`."""
    running = set()
    for (hart, ops), expected in zip(program.items(), results, strict=True):
        done, kept = chip.get(("progress", hart, 0), (0, 0))
        if done < len(ops):
            running.add(hart // HARTS)
            result = (after := Chip(chip)).execute(hart, ops[done])
            after["progress", hart, 0] = done + 1, kept + (result is not None)
            if result is None or result == expected[kept]:
                yield after
            continue
        for line in chip.keys_of("l1", hart):
            if chip["l1", hart, line][1]:
                running.add(hart // HARTS)
                (after := Chip(chip)).push_l1(hart, line)
                yield after
    for (part, shire, line), value in chip.items():
        if part == "posted":
            (after := Chip(chip)).land(shire, line)
            yield after
        elif part == "l2" and value[1] and (shire not in running or None in value[0]):
            (after := Chip(chip)).push_l2(shire, line)
            yield after


def _is_over(chip, program):
    has_ended = all(chip.get(("progress", h, 0), (0,))[0] == len(ops) for h, ops in program.items())
    is_dirty = any(key[0] in ("l1", "l2") and value[1] for key, value in chip.items())
    return has_ended and not is_dirty and not any(key[0] == "posted" for key in chip)


def allows(program, lines, outcome: Outcome):
    """Whether any order of the harts' operations gives this outcome."""
    program = {h: [op for op in ops if op.name not in NO_EFFECT] for h, ops in program.items()}
    seen, unexplored = set(), [Chip()]
    while unexplored:
        chip = unexplored.pop()
        if _is_over(chip, program) and chip.memory(lines) == outcome.memory:
            return True
        for after in _moves(chip, program, outcome.results):
            if (key := frozenset(after.items())) not in seen:
                seen.add(key)
                unexplored.append(after)
    return False
