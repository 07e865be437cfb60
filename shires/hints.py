"""How translated code finds a line in the L1: by the slot that a line of that hash last had."""

from memsys.addresses import LINE
from noc.native.primitives import GOLDEN_RATIO
from noc.native.routines import inlined, primitive
from shires.ir.function import IrFunction
from shires.ir.types import LANES, bit, i64, u8, u32, u64, vector
from shires.ir.values import Value, where
from shires.state import HINTS

HASH_SHIFT = 33 - HINTS.bit_length()


@inlined
def hint_index(address: int) -> int:
    return (address >> 6) * GOLDEN_RATIO >> HASH_SHIFT & HINTS - 1


def strays(within: Value, size: Value | int) -> Value:
    """Return the lanes of a gather whose offsets are not aligned and inside the line."""
    return (within & ~(within.like(LINE) - size)).ne(0)


def gather_in_line(line: Value, within: Value) -> Value:
    """Return each lane's bytes at the low end of its word. LLVM makes the picks one permute."""
    code, words, numbers = line.code, line.load(u32.times(LINE // 4)), within.u32 >> 2 & 15
    picked = code.constant(vector, 0)
    for lane in range(LANES):
        word = code.emit(u32, f"extractelement {words}, {numbers.lane(lane)}")
        picked = code.emit(vector, f"insertelement {picked}, {word}, i32 {lane}")
    return picked >> (within.u32 & 3) * 8


def _leading_lanes() -> str:
    code = IrFunction("", [i64] * 6, {})
    line, offsets, base, size, mask, lanes = code.parameters
    within = offsets.as_pointer().load(vector).i32.i64 + base
    stray = strays(within, size).view(u8).to(u64) & mask
    taken = mask & ~stray & stray - 1
    words, target = gather_in_line(line.as_pointer(), within), lanes.as_pointer()
    target.store(where(taken.to(u8).view(bit), words, target.load(vector)))
    code.give(taken)
    return "\n".join(code.lines)


# gather_leading_lanes(line, offsets, base, size, mask, lanes) gathers the first lanes of the mask,
# as many as lie in the line, and returns their mask. `base` counts from the start of the line.
gather_leading_lanes = primitive("gather_leading_lanes", 6, _leading_lanes())
