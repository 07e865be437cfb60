"""The L2's record of its lines. A set has a word for each way, the most recently used first.

A word is 0, or a line's place plus flags. A line that came from the image and is unchanged has no
slot for its bytes: the image does not change during a leg, so its bytes there are the copy.
"""

from collections.abc import Callable

from memsys.addresses import LINE
from memsys.state import WAYS, ShireMemory
from memsys.storage.store import in_image
from noc.native.primitives import compare_lines, lowest_bit, spread
from noc.native.routines import inlined, primitive
from noc.native.structs import WORD, Words

DIRTY = 15  # a bit for each piece
PARTIAL = 16  # only the dirty pieces are there: the line is in the coalescing buffer
HELD = 32
SLOT_SHIFT = 56
SLOTS = 15 << SLOT_SHIFT  # a bit for the one that has the bytes
NO_WAY = WAYS
OLDEST = WAYS - 1
SETS_IN_A_GROUP = LINE

_LOAD = "%set = inttoptr i64 %a0 to ptr\n%ways = load <4 x i64>, ptr %set\n"
_NUMBERS = "<4 x i64> <i64 0, i64 1, i64 2, i64 3>"
# _find(ways, wanted, ignored) returns the way whose word is as wanted but for some bits, or 4.
_find = primitive(
    "find_way",
    3,
    f"""{_LOAD}{spread("%wanted", "%a1", 4, 64)}{spread("%ignored", "%a2", 4, 64)}
    %kept = xor <4 x i64> %ignored, splat (i64 -1)
    %masked = and <4 x i64> %ways, %kept
    %equal = icmp eq <4 x i64> %masked, %wanted
    %mask = bitcast <4 x i1> %equal to i4
    %index = call i4 @llvm.cttz(i4 %mask, i1 0)
    %n = zext i4 %index to i64
    ret i64 %n""",
)


def _shifter(symbol: str, order: str, relation: str) -> Callable[..., int]:
    """These store the whole set, because a later load would stall on a narrow store."""
    return primitive(
        symbol,
        3,
        f"""{_LOAD}{spread("%way", "%a1", 4, 64)}{spread("%word", "%a2", 4, 64)}
        %shifted = shufflevector <4 x i64> %ways, <4 x i64> %word, <4 x i32> <{order}>
        %moves = icmp {relation} {_NUMBERS}, %way
        %new = select <4 x i1> %moves, <4 x i64> %shifted, <4 x i64> %ways
        store volatile <4 x i64> %new, ptr %set
        ret i64 0""",
    )


# to_front(ways, way, word) takes a way out and puts a word first. `to_back` puts it last.
to_front = _shifter("to_front", "i32 4, i32 0, i32 1, i32 2", "sle")
to_back = _shifter("to_back", "i32 1, i32 2, i32 3, i32 4", "sge")


@inlined
def number_of(memory: ShireMemory, line: int) -> int:
    return line >> 6 & memory.l2_set_mask


@inlined
def set_at(memory: ShireMemory, number: int) -> Words:
    return Words(memory.l2_sets + number * WAYS * WORD)


@inlined
def set_of(memory: ShireMemory, line: int) -> Words:
    return set_at(memory, number_of(memory, line))


@inlined
def line_in(word: int) -> int:
    return word & ~SLOTS & -LINE


@inlined
def find_whole(ways: Words, line: int) -> int:
    return _find(ways.pointer, line | HELD, SLOTS | DIRTY)


@inlined
def find_any(ways: Words, line: int) -> int:
    return _find(ways.pointer, line | HELD, SLOTS | DIRTY | PARTIAL)


@inlined
def free_slot(ways: Words, way: int) -> int:
    """Return the bit of a slot that no way has, unless it is this one."""
    free = ~(ways[0] | ways[1] | ways[2] | ways[3]) & SLOTS | ways[way] & SLOTS
    return free & -free


@inlined
def slot_data(memory: ShireMemory, line: int, word: int) -> int:
    row = lowest_bit(word >> SLOT_SHIFT) * (memory.l2_set_mask + 1)
    return memory.l2_data + (row + number_of(memory, line)) * LINE


@inlined
def bytes_of(memory: ShireMemory, line: int, word: int) -> int:
    return slot_data(memory, line, word) if word & SLOTS else in_image(memory.home.image, line)


@inlined
def use(memory: ShireMemory, ways: Words, way: int, word: int) -> None:
    memory.l2_clock += 1
    to_front(ways.pointer, way, word)


@inlined
def replace_oldest(memory: ShireMemory, line: int, flags: int) -> None:
    memory.is_set_used[number_of(memory, line)] = True
    use(memory, set_of(memory, line), OLDEST, line | HELD | flags)


@inlined
def group_count(memory: ShireMemory) -> int:
    return memory.l2_set_mask // SETS_IN_A_GROUP + 1


@inlined
def used_sets(memory: ShireMemory, group: int) -> int:
    """Return a mask of the group's sets that may hold a line."""
    flags = memory.is_set_used.pointer + group * SETS_IN_A_GROUP
    return compare_lines(flags, memory.home.image.zeros)
