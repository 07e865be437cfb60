"""The classes of cost that an instruction can have in a timed run."""

from enum import Enum
from typing import NamedTuple


class CostKeys(NamedTuple):
    """The keys of the chip's timing configuration that hold a class's figures."""

    slots: str = ""  # how many issue slots it fills; one if there is no key
    stall: str = ""  # how long its hart then issues nothing
    latency: str = ""  # how long its result takes, from its last slot
    multiplier: str = ""  # for how many slots it then has the minion's one multiplier at work


class Cost(Enum):
    """The time of a memory access below the L1, and of what a CSR starts, comes on top."""

    ONE_SLOT = CostKeys()
    MULTIPLY = CostKeys(multiplier="multiply_slots")
    MULTIPLY_WORD = CostKeys(multiplier="multiply_word_slots")
    DIVIDE = CostKeys(multiplier="divide_slots")
    DIVIDE_WORD = CostKeys(multiplier="divide_word_slots")
    CSR = CostKeys(stall="csr")
    CSR_WRITE = CostKeys(stall="csr_write")
    LOAD = CostKeys(latency="l1")
    LANE_BY_LANE = CostKeys(slots="gather_slots", latency="l1")
    FLOAT = CostKeys(latency="float")
    EXP_LOG = CostKeys(slots="exp_log_slots", latency="exp_log")
    RECIPROCAL = CostKeys(slots="reciprocal_slots", latency="reciprocal")
    PACKED_INTEGER = CostKeys(latency="packed_integer")
    MOVE_TO_INTEGER = CostKeys(slots="to_integer_slots", latency="move_to_integer")
    COMPARE_TO_INTEGER = CostKeys(slots="to_integer_slots", latency="compare_to_integer")
    MASK = CostKeys(latency="mask")
    COMPARE_TO_MASK = CostKeys(latency="compare_to_mask")
