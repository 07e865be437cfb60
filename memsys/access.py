"""The ways in which a hart can ask for memory, and how asking can fail."""

from enum import IntEnum


class Scope(IntEnum):
    """The first level of memory that an access meets."""

    PLAIN = 0  # the hart's L1
    LOCAL = 1  # the shire's L2
    GLOBAL = 2  # the line's home


class Level(IntEnum):
    """The level of memory at which a cache operation ends."""

    L1 = 0
    L2 = 1
    L3 = 2
    MEMORY = 3


class Atomic(IntEnum):
    ADD = 0
    SWAP = 1
    XOR = 2
    OR = 3
    AND = 4
    MIN = 5
    MAX = 6
    MINU = 7
    MAXU = 8
    CMPSWAP = 9
    FLOAT_MIN = 10
    FLOAT_MAX = 11


class Cause(IntEnum):
    """Why a hart ended badly. Those below 32 are the chip's own trap causes."""

    NONE = 0
    FETCH_FAULT = 1
    ILLEGAL = 2
    BREAKPOINT = 3
    LOAD_FAULT = 5
    STORE_FAULT = 7
    BUS_ERROR = 23
    NO_HARDWARE = 30
    ERROR_RETURN = 32
    SELF_ABORT = 33
    CODE_WRITE = 34
    NOT_MODELLED = 35
    UNKNOWN_CODE = 36
    TRANSFER_MISMATCH = 37
    STACK_OVERFLOW = 39
    FAILING_RETURN_TYPE = 38
