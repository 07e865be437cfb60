"""What the probes keep. All shires share it, so one thread must step them."""

from enum import IntEnum
from typing import Annotated

from memsys.state import HARTS_PER_SHIRE
from noc.messages import MAX_SHIRES
from noc.native.structs import Bytes, Struct, StructArray
from shires.state import HartState

MOST_WATCHPOINTS = 64
MOST_SLICES = 1 << 20


class Reason(IntEnum):
    """Why the chip has paused."""

    NONE = 0
    TICK = 1  # `pause_at` has come
    STEP = 2
    BREAKPOINT = 3
    WATCHPOINT = 4  # the access has yet to happen
    ENDED = 5  # a hart has failed, or has ended while it was stepped


class Mark(IntEnum):
    BREAKPOINT = 1
    SLICE = 2  # put it on the timeline, however short


class Touch(IntEnum):
    """What an access does is a sum of these flags."""

    READ = 1
    WRITE = 2
    CACHED = 4


class InstructionCounts(Struct):
    """The profile's counts for one instruction."""

    runs: int
    l1_misses: int
    l2_misses: int
    l1_bytes: int  # that it reads or writes there
    site: int  # the callers that most samples had, if there is a majority
    lead: int  # their lead in that vote


class Slice(Struct):
    """An instruction on the timeline. It lasts until the hart's next one."""

    hart: int
    pc: int
    start: int
    end: int
    waited_for: int
    retired: int  # the hart's instructions up to and including this one


class Watchpoint(Struct):
    start: int
    end: int
    touches: int


class HartProbe(Struct):
    """What the probes know of a hart, and of the instruction that it began last."""

    pc: int
    retired: int
    time: int
    first_time: int
    tick: int
    previous_tick: int
    address: int  # its first access, or 0
    line: int  # the line that it accessed last
    waited_for: int
    steps: int  # pause as the hart is about to begin this many more
    is_traced: int


class Probes(Struct):
    tick: int  # counts the points at which the chip could pause
    pause_at: int
    retired: int  # serves as the time, unless the run is timed
    longest_unsliced: int
    running: HartState
    reason: int
    subject: int  # the hart that the pause is about
    watchpoint: int
    marks: Bytes  # a sum of `Mark`s for each halfword of code
    tallies: StructArray[InstructionCounts]
    slices: StructArray[Slice]
    slice_count: int  # goes on counting beyond MOST_SLICES
    watchpoint_count: int
    watchpoints: Annotated[StructArray[Watchpoint], MOST_WATCHPOINTS]
    harts: Annotated[StructArray[HartProbe], MAX_SHIRES * HARTS_PER_SHIRE]
