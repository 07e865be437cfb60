"""The state of a shire, its minions and its harts."""

from enum import IntEnum
from typing import Annotated

from memsys.addresses import LINE
from memsys.state import HARTS_PER_SHIRE, Port, ShireMemory
from noc.messages import Link
from noc.native.structs import INLINE, Bytes, Struct, StructArray, Words

MINIONS_PER_SHIRE = HARTS_PER_SHIRE // 2
REGISTERS = 32
REGISTER_BYTES = 32
SCRATCHPAD_LINES = 48
TENB_LINES = 16
BARRIERS = 32
QUEUE = 8
HINTS = 1024
TURN_ENDS = 256
NOBODY = -1
SP = 2
FOLLOWED_STACK_LINES = 1024
# A hart that ends within so many instructions of its start, or of a wait, has left its stack.
BRIEF_TURN = 128


class L1Mode(IntEnum):
    SHARED = 0
    SPLIT = 1
    SCRATCHPAD = 3


class TensorError(IntEnum):
    """The bits of tensor_error."""

    BAD_TRANSFORM = 1 << 1
    CREDIT_OVERFLOW = 1 << 3
    NO_SCRATCHPAD = 1 << 4
    BAD_LOCK = 1 << 5
    UNPAIRED_TENB = 1 << 6
    MEMORY_FAULT = 1 << 7
    BAD_STORE = 1 << 8
    BAD_TRANSFER = 1 << 9


class CompiledRegion(Struct):
    code: int  # takes the hart; returns whether it left at a point where a turn may end
    heat: int  # the ticks until it is worth optimising; 0 once it is


class Code(Struct):
    """A kernel's translations, shared by all shires of a process."""

    start: int
    nbytes: int
    is_code: Bytes
    regions: Words  # by rounding mode, then by halfword
    tracks_flags: int
    translate: int  # takes a hart, and returns whether it could serve that hart's request
    probes: int  # 0 unless the code calls them


class Operation(Struct):
    """An asynchronous tensor or cache operation."""

    csr: int
    control: int
    x31: int
    rows: int  # a mask
    unit: int
    event: int
    due: int
    pc: int


class Minion(Struct):
    cache_control: int
    tenb_rows: int  # of the load that awaits its multiply
    gathering: Annotated[Words, 3]  # for each kind of load, the tensor_coop that it waits with
    transfer: int  # its tensor_reduce value
    is_sending: int
    partner: int
    transfer_mode: int
    ready_from: int
    rival: int  # a second receiver, whose ready has jammed this minion
    tree_readies: int
    miscount: int
    scratchpad: Annotated[Bytes, (SCRATCHPAD_LINES + TENB_LINES) * LINE]
    tenc: Annotated[Bytes, REGISTERS * REGISTER_BYTES]
    to_store: Annotated[Bytes, 16 * LINE]
    to_arrange: Annotated[Bytes, 64 * LINE]


class Stack(Struct):
    """A hart's use of its stack. A moment is a place in its shire's order of such events."""

    top: int
    has_moved: int  # sp was set, and not just raised or lowered, since the last call
    line_count: int  # from the top to the deepest store
    pc: int  # of that store
    deepened_at: int  # its moment
    retired: int  # the hart's instructions by then
    busy_at: int  # the last moment at which the hart needed its stack
    lines: Annotated[Words, FOLLOWED_STACK_LINES // 64]  # a bit for each that it has stored to


class HartState(Struct):
    port: Annotated[Port, INLINE]
    hints: Annotated[Bytes, HINTS]  # by pc, 8 times the L1 slot that the access last used
    shire: "ShireState"
    minion: Minion
    id: int
    host_stack_top: int
    timer: int  # in a timed run
    lanes: Annotated[Bytes, REGISTER_BYTES]  # how slow accesses take and give data
    offsets: Annotated[Bytes, REGISTER_BYTES]
    queue: Annotated[StructArray[Operation], QUEUE]
    end_states: Annotated[Words, TURN_ENDS]  # the digests that some earlier turns ended with
    end_clocks: Annotated[Words, TURN_ENDS]
    # From here on, zeroed for a launch. What a spin must leave unchanged comes first.
    f: Annotated[Bytes, REGISTERS * REGISTER_BYTES]
    x: Annotated[Words, REGISTERS]
    masks: int
    frm: int
    fflags: int
    tensor_mask: int
    tensor_error: int
    tensor_coop: int
    conv_size: int
    conv_control: int
    validation: Annotated[Words, 4]
    credits: Annotated[Words, 2]
    is_transferring: int
    queued: int
    needs_code: int
    stack: Annotated[Stack, INLINE]
    last_join: int  # until it is let go: the pc, then the 13 bits written to join a barrier
    hot_region: CompiledRegion
    has_polled: int
    last_digest: int
    anchor: int
    turns_since_anchor: int
    anchor_lifetime: int
    changes_at_anchor: int  # the shire's count, when it last set out from there
    rank: int
    turn_start: int
    full_turns: int  # in a row
    repeats: int  # of end states
    divisor: int  # of the ticks between those
    period: int  # of its spin, in ticks, or 0


class LaunchState(Struct):
    entry: int
    arguments: int
    environment: int
    stack_top: int
    stack_bytes: int
    first_cycle: int
    zeros: int
    table: Words


class ShireState(Struct):
    link: Annotated[Link, INLINE]
    memory: Annotated[ShireMemory, INLINE]
    launch: Annotated[LaunchState, INLINE]
    code: Code
    hart_entry: int
    is_fresh: int
    timer: int  # 0 unless the run is timed
    host_float_mode: int
    harts: Annotated[StructArray[HartState], HARTS_PER_SHIRE]
    minions: Annotated[StructArray[Minion], MINIONS_PER_SHIRE]
    # From here on, zeroed for a launch.
    barriers: Annotated[Words, BARRIERS]
    last_joins: Annotated[Words, BARRIERS]
    clash: Annotated[Words, 2]  # the first two joins that disagreed on a barrier's count
    has_barrier_readers: int  # in other shires, since a barrier last changed
    broadcast_data: int
    ended: int  # masks of harts
    spinners: int
    pollers: int  # their last turn ended at a poll
    is_finished: int
    has_own_stacks: int  # start-up code made them
    moments: int
    work: int  # in instructions, with tensor operations and polls at their worth
    slice_start: int
    next_hart: int
    turns: int
    spinners_woken_at: int
    changes_seen: int
    l2_clock_seen: int
    confirmations: int
    is_ranked: int
    shortest_turn: int
