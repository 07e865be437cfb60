"""The classes of cost that an instruction can have in a timed run."""

from enum import Enum
from typing import NamedTuple


class CostKeys(NamedTuple):
    """The keys of the chip's timing configuration that hold a class's figures."""

    slots: str = ""  # how many issue slots it fills; one if there is no key
    stall: str = ""  # how long its hart then issues nothing
    latency: str = ""  # how long its result takes


class Cost(Enum):
    """The time of a memory access below the L1, and of what a CSR starts, comes on top."""

    ONE_SLOT = CostKeys()
    MULTIPLY = CostKeys(slots="multiply_slots")
    MULTIPLY_WORD = CostKeys(slots="multiply_word_slots")
    DIVIDE = CostKeys(slots="divide_slots")
    DIVIDE_WORD = CostKeys(slots="divide_word_slots")
    CSR = CostKeys(stall="csr")
    LOAD = CostKeys(latency="l1")
    LANE_BY_LANE = CostKeys(slots="gather_slots", latency="l1")
    FLOAT = CostKeys(latency="float")
    EXP_LOG = CostKeys(slots="exp_log_slots", latency="float")
    RECIPROCAL = CostKeys(slots="reciprocal_slots", latency="float")
    PACKED_INTEGER = CostKeys(latency="packed_integer")
    MOVE_TO_INTEGER = CostKeys(stall="move_to_integer")
    COMPARE_TO_INTEGER = CostKeys(stall="compare_to_integer")
    COMPARE_TO_MASK = CostKeys(latency="compare_to_mask")
