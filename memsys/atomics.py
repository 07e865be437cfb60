"""What an atomic operation makes of the word that it finds."""

from memsys.access import Atomic
from noc.native.primitives import bits, is_below, signed
from noc.native.routines import inlined, routine
from noc.native.structs import Bytes, Words

INFINITY = 0x7F800000
CANONICAL_NAN = 0x7FC00000


@inlined
def read_word(pointer: int, size: int) -> int:
    """Read an aligned word of 4 or 8 bytes, and sign-extend it."""
    whole = Words(pointer & -8)[0]
    return whole if size == 8 else signed(whole >> (pointer & 4) * 8, 32)


@inlined
def write_word(pointer: int, size: int, value: int) -> None:
    for n in range(size):
        Bytes(pointer)[n] = value >> 8 * n


@inlined
def _is_signalling(number: int) -> bool:
    return INFINITY < bits(number, 0, 31) < CANONICAL_NAN


@routine
def _float_extreme(old: int, operand: int, wants_least: bool) -> int:
    if _is_signalling(old) or _is_signalling(operand):
        return CANONICAL_NAN  # unlike in fmin and fmax
    if bits(old, 0, 31) > INFINITY:
        return CANONICAL_NAN if bits(operand, 0, 31) > INFINITY else operand
    if bits(operand, 0, 31) > INFINITY:
        return old
    is_less = old ^ bits(old, 32, 31) < operand ^ bits(operand, 32, 31)
    return old if is_less == wants_least else operand


@routine
def combine(operation: int, old: int, operand: int, expected: int) -> int:
    """Return the new word. Operands come sign-extended, which keeps their unsigned order too."""
    if operation == Atomic.ADD:
        return old + operand
    if operation == Atomic.SWAP:
        return operand
    if operation == Atomic.XOR:
        return old ^ operand
    if operation == Atomic.OR:
        return old | operand
    if operation == Atomic.AND:
        return old & operand
    if operation == Atomic.MIN:
        return min(old, operand)
    if operation == Atomic.MAX:
        return max(old, operand)
    if operation == Atomic.MINU:
        return old if is_below(old, operand) else operand
    if operation == Atomic.MAXU:
        return operand if is_below(old, operand) else old
    if operation == Atomic.CMPSWAP:
        return operand if old == expected else old
    return _float_extreme(old, operand, operation == Atomic.FLOAT_MIN)


@inlined
def only_reads(operation: int, operand: int) -> bool:
    if operation == Atomic.AND:
        return operand == -1
    return operand == 0 and (operation == Atomic.OR or operation == Atomic.ADD)
