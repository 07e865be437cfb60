"""Breakpoint conditions, which GDB sends as agent expressions: code for a small stack machine."""

import operator
from collections.abc import Callable

from shires.state import SP

WORD = 1 << 64
MOST_OPERATIONS = 10_000
LARGEST_FRAME = 1 << 20
NOT, COMPLEMENT, EXTEND, IF_GOTO, GOTO, REGISTER = 0x0E, 0x12, 0x16, 0x20, 0x21, 0x26
END, DUPLICATE, POP, ZERO_EXTEND, SWAP = range(0x27, 0x2C)
LOADS = dict(zip(range(0x17, 0x1B), (1, 2, 4, 8), strict=True))
CONSTANTS = dict(zip(range(0x22, 0x26), (1, 2, 4, 8), strict=True))
OPERAND_BYTES = {EXTEND: 1, ZERO_EXTEND: 1, IF_GOTO: 2, GOTO: 2, REGISTER: 2, **CONSTANTS}


def _signed(value: int, bits: int = 64) -> int:
    half = 1 << bits - 1
    return (value + half) % (2 * half) - half


def _quotient(a: int, b: int) -> int:
    a, b = _signed(a), _signed(b)
    return abs(a) // abs(b) * (-1 if (a < 0) != (b < 0) else 1)


BINARY: dict[int, Callable[[int, int], int]] = {
    0x02: operator.add,
    0x03: operator.sub,
    0x04: operator.mul,
    0x05: _quotient,
    0x06: operator.floordiv,
    0x07: lambda a, b: a - _quotient(a, b) * b,
    0x08: operator.mod,
    0x09: lambda a, b: a << min(b, 64),
    0x0A: lambda a, b: _signed(a) >> b,
    0x0B: operator.rshift,
    0x0F: operator.and_,
    0x10: operator.or_,
    0x11: operator.xor,
    0x13: operator.eq,
    0x14: lambda a, b: _signed(a) < _signed(b),
    0x15: operator.lt,
}


def may_hold(
    code: bytes, register: Callable[[int], int], read: Callable[[int, int], bytes]
) -> bool:
    """Evaluate a condition. Say yes if that cannot be done here, since GDB tests each hit again."""
    try:
        return _evaluate(code, register, read) != 0
    except (LookupError, ValueError, ZeroDivisionError):
        return True


def _evaluate(
    code: bytes, register: Callable[[int], int], read: Callable[[int, int], bytes]
) -> int:
    stack: list[int] = []
    position = 0
    for _ in range(MOST_OPERATIONS):
        op, start = code[position], position + 1
        position = start + OPERAND_BYTES.get(op, 0)
        operand = int.from_bytes(code[start:position], "big")
        if op in CONSTANTS or op == REGISTER:
            stack.append(register(operand) % WORD if op == REGISTER else operand)
            if op == REGISTER and code[position] in (EXTEND, ZERO_EXTEND):
                # GDB narrows a frame base in a register to the type of the variable that it seeks.
                position += 2 * (0 <= stack[-1] - register(SP) < LARGEST_FRAME)
        elif op in BINARY:
            stack[-2:] = [BINARY[op](stack[-2], stack[-1]) % WORD]
        elif op in (EXTEND, ZERO_EXTEND):
            stack[-1] = _signed(stack[-1], operand) % (WORD if op == EXTEND else 1 << operand)
        elif op in LOADS:
            if len(data := read(stack[-1], LOADS[op])) < LOADS[op]:
                raise LookupError
            stack[-1] = int.from_bytes(data, "little")
        elif op in (NOT, COMPLEMENT):
            stack[-1] = int(not stack[-1]) if op == NOT else ~stack[-1] % WORD
        elif op in (GOTO, IF_GOTO):
            position = operand if op == GOTO or stack.pop() else position
        elif op == SWAP:
            stack[-2:] = stack[-1], stack[-2]
        elif op in (DUPLICATE, POP):
            stack[-1:] = [stack[-1]] * 2 if op == DUPLICATE else []
        elif op == END:
            return stack[-1]
        else:
            break
    raise LookupError
