"""What routines cannot say in Python: wide moves, bit scans, indirect calls and the C library."""

from collections.abc import Callable

from noc.native.routines import external, inlined, primitive, routine
from noc.native.structs import Words

GOLDEN_RATIO = 0x61C88647  # a hash by it tells apart numbers that are a power of two apart

_calloc = external("calloc", 2)
_realloc = external("realloc", 2)
_perror = external("perror", 1)
_exit = external("_exit", 1)
_memcmp = external("memcmp", 3)
free = external("free", 1)


@routine
def allocated(pointer: int) -> int:
    """Exit if an allocation failed, which takes a run that uses up all headroom within a step."""
    if not pointer:
        _perror(0)
        _exit(1)
    return pointer


@routine
def calloc(count: int, nbytes: int) -> int:
    return allocated(_calloc(count, nbytes))


@routine
def realloc(pointer: int, nbytes: int) -> int:
    return allocated(_realloc(pointer, nbytes))


@routine
def differ(one: int, other: int, nbytes: int) -> bool:
    return _memcmp(one, other, nbytes) & 0xFFFFFFFF != 0


identity = primitive("identity", 1, "ret i64 %a0")
# known_pointer(pointer) returns it, and lets the compiler drop a later test for 0.
known_pointer = primitive(
    "known_pointer", 1, "%b = icmp ne i64 %a0, 0\ncall void @llvm.assume(i1 %b)\nret i64 %a0"
)
_POINTERS = "%first = inttoptr i64 %a0 to ptr\n%second = inttoptr i64 %a1 to ptr\n"


def spread(name: str, word: str, lanes: int, width: int = 32) -> str:
    """Return LLVM text that puts a word's low bits in each lane."""
    vector = f"<{lanes} x i{width}>"
    return f"""{name}.lane = {"bitcast" if width == 64 else "trunc"} i64 {word} to i{width}
    {name}.one = insertelement {vector} poison, i{width} {name}.lane, i32 0
    {name} = shufflevector {vector} {name}.one, {vector} poison, <{lanes} x i32> zeroinitializer
    """


def _finder(symbol: str, lanes: int, width: int) -> Callable[..., int]:
    """Make a routine that finds the lane at a pointer which holds a word, or returns `lanes`."""
    vector = f"<{lanes} x i{width}>"
    text = f"""%words = load {vector}, ptr %first, align {width // 8}
    %equal = icmp eq {vector} %words, %wanted
    %mask = bitcast <{lanes} x i1> %equal to i{lanes}
    %index = call i{lanes} @llvm.cttz(i{lanes} %mask, i1 0)
    %n = zext i{lanes} %index to i64
    ret i64 %n"""
    return primitive(symbol, 2, _POINTERS + spread("%wanted", "%a1", lanes, width) + text)


# These are memcpy(target, source, nbytes) and memset(target, byte, nbytes).
copy = primitive(
    "copy",
    3,
    _POINTERS + "call void @llvm.memcpy(ptr %first, ptr %second, i64 %a2, i1 0)\nret i64 0",
)
fill = primitive(
    "fill",
    3,
    _POINTERS
    + """%byte = trunc i64 %a1 to i8
    call void @llvm.memset(ptr %first, i8 %byte, i64 %a2, i1 0)
    ret i64 0""",
)
# merge_line(target, source, mask) copies those of a line's 64 bytes that the mask names.
merge_line = primitive(
    "merge_line",
    3,
    _POINTERS
    + """%old = load <64 x i8>, ptr %first, align 1
    %new = load <64 x i8>, ptr %second, align 1
    %mask = bitcast i64 %a2 to <64 x i1>
    %merged = select <64 x i1> %mask, <64 x i8> %new, <64 x i8> %old
    store <64 x i8> %merged, ptr %first, align 1
    ret i64 0""",
)
# compare_lines(one, other) returns a mask of the bytes in which two lines differ.
compare_lines = primitive(
    "compare_lines",
    2,
    _POINTERS
    + """%one = load <64 x i8>, ptr %first, align 1
    %other = load <64 x i8>, ptr %second, align 1
    %differ = icmp ne <64 x i8> %one, %other
    %mask = bitcast <64 x i1> %differ to i64
    ret i64 %mask""",
)
find_in_sixteen = _finder("find_in_sixteen", 16, 32)
# put_in_sixteen(pointer, index, word) sets one of sixteen 32-bit words. It and the next routine
# store the whole vector, because a later load would stall on a narrow or masked store.
put_in_sixteen = primitive(
    "put_in_sixteen",
    3,
    _POINTERS
    + spread("%new", "%a2", 16)
    + """%words = load <16 x i32>, ptr %first, align 4
    %bit = shl i64 1, %a1
    %low = trunc i64 %bit to i16
    %mask = bitcast i16 %low to <16 x i1>
    %changed = select <16 x i1> %mask, <16 x i32> %new, <16 x i32> %words
    store volatile <16 x i32> %changed, ptr %first, align 4
    ret i64 0""",
)
# add_to_lanes(pointer, mask, amount) adds to some of eight counts, and returns their old maximum.
add_to_lanes = primitive(
    "add_to_lanes",
    3,
    _POINTERS
    + spread("%amounts", "%a2", 8)
    + """%counts = load <8 x i32>, ptr %first, align 4
    %low = trunc i64 %a1 to i8
    %mask = bitcast i8 %low to <8 x i1>
    %sums = add <8 x i32> %counts, %amounts
    %changed = select <8 x i1> %mask, <8 x i32> %sums, <8 x i32> %counts
    store volatile <8 x i32> %changed, ptr %first, align 4
    %chosen = select <8 x i1> %mask, <8 x i32> %counts, <8 x i32> zeroinitializer
    %most = call i32 @llvm.vector.reduce.umax(<8 x i32> %chosen)
    %n = zext i32 %most to i64
    ret i64 %n""",
)
prefetch = primitive(
    "prefetch",
    1,
    "%line = inttoptr i64 %a0 to ptr\n"
    "call void @llvm.prefetch(ptr %line, i32 0, i32 3, i32 1)\nret i64 0",
)
# lowest_bit(0) is 64.
lowest_bit = primitive("lowest_bit", 1, "%n = call i64 @llvm.cttz(i64 %a0, i1 0)\nret i64 %n")
highest_bit = primitive(
    "highest_bit", 1, "%z = call i64 @llvm.ctlz(i64 %a0, i1 0)\n%n = sub i64 63, %z\nret i64 %n"
)
count_bits = primitive("count_bits", 1, "%n = call i64 @llvm.ctpop(i64 %a0)\nret i64 %n")
# is_below(a, b) compares without sign, so it also tests that `a` is not negative.
is_below = primitive(
    "is_below", 2, "%b = icmp ult i64 %a0, %a1\n%n = zext i1 %b to i64\nret i64 %n"
)
# These stand for `min` and `max` in a routine. Numba's own would need its libraries linked in.
least = primitive("least", 2, "%n = call i64 @llvm.smin(i64 %a0, i64 %a1)\nret i64 %n")
greatest = primitive("greatest", 2, "%n = call i64 @llvm.smax(i64 %a0, i64 %a1)\nret i64 %n")
# call(function, argument) calls through a pointer.
call = primitive("call", 2, _POINTERS + "%n = call i64 %first(i64 %a1)\nret i64 %n")


@inlined
def bits(value: int, low: int, width: int) -> int:
    return value >> low & (1 << width) - 1


@inlined
def signed(value: int, width: int) -> int:
    return value << 64 - width >> 64 - width


@inlined
def next_bit(mask: int, start: int) -> int:
    """Return the first set bit of `mask` from `start` on, wrapping round."""
    later = mask & -1 << (start & 63)
    return lowest_bit(later if later else mask)


@inlined
def copy_small(target: int, source: int, nbytes: int) -> None:
    """Copy as `copy` does, but without a call for the sizes that registers have."""
    if nbytes == 4:
        copy(target, source, 4)
    elif nbytes == 8:
        copy(target, source, 8)
    elif nbytes == 32:
        copy(target, source, 32)
    elif nbytes == 1:
        copy(target, source, 1)
    elif nbytes == 2:
        copy(target, source, 2)
    else:
        copy(target, source, nbytes)


@inlined
def scramble(value: int) -> int:
    value *= 0x2545F4914F6CDD1D
    return value ^ bits(value, 31, 33)


@routine
def digest(words: Words, count: int) -> int:
    """Hash some words quickly. The terms are independent, so that the loop vectorises."""
    total = 0
    for index in range(count):
        total += scramble(words[index] + (index + 1) * 0x1E3779B97F4A7C15)
    return scramble(total)
