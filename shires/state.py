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
HINTS = 128
TURN_ENDS = 256
SPILL_SLOTS = 32
NOBODY = -1
RA, SP, FP = 1, 2, 8
RETURNS = 256
FOLLOWED_STACK_LINES = 1024
# A hart that ends within so many instructions of its start, or of a wait, has left its stack.
BRIEF_TURN = 128
# Not a power of two, so that the tops of the stacks do not collide in the host's caches.
HOST_STACK_BYTES = (256 << 10) + 4096 + 576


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
    code: int  # a function of the hart, which returns whether a turn may end where it left
    ticks_until_hot: int  # how many more ticks it runs before it is optimised, or 0 once it is


class TranslatedCode(Struct):
    """A kernel's translations, shared by all shires of a process."""

    start: int
    nbytes: int
    is_code: Bytes
    regions: Words  # the region that starts at each halfword, for each mode; see `turns`
    tracks_flags: int
    translate: int  # a Python callback that gives a hart the code it needs, or returns 0
    probes: int  # a pointer to the `Probes`, or 0 if the code has none
    frame_rules: int  # a pointer to the `FrameRules`
    calls: Words  # the `call_table`


class QueuedOperation(Struct):
    """An asynchronous tensor or cache operation."""

    csr: int
    control: int
    x31: int
    rows: int  # a mask of the rows that it moves
    unit: int
    event: int
    due: int  # the hart's clock at which it lands
    pc: int
    site: int  # where it was issued, or 0 in a free run that nobody observes


class Minion(Struct):
    cache_control: int
    tenb_rows: int  # how many rows a load has put in TenB for the next multiply
    pending_coop: Annotated[Words, 3]  # for each kind of load, the tensor_coop that it waits with
    transfer: int  # the word written to tensor_reduce
    is_sending: int
    partner: int
    transfer_mode: int
    ready_from: int  # the minion that is ready to receive from this one
    second_receiver: int  # its ready came on top of another, and has jammed this minion
    tree_readies: int  # a bit for each level of a tree operation whose partner is ready
    wrong_count: int  # how many registers came, if that was not the number expected
    has_tensor_data: int  # the scratchpad and TenC may not be zeros
    scratchpad: Annotated[Bytes, (SCRATCHPAD_LINES + TENB_LINES) * LINE]
    tenc: Annotated[Bytes, REGISTERS * REGISTER_BYTES]
    to_store: Annotated[Bytes, 16 * LINE]  # the rows of a tensor store that has yet to land
    to_arrange: Annotated[Bytes, 64 * LINE]  # the lines that a load interleaves or transposes


class Stack(Struct):
    """A hart's use of its stack. A moment is a number that orders such events within the shire."""

    top: int
    has_moved: int  # sp was set, and not just raised or lowered, since the last call
    line_count: int  # from the top to the deepest store
    pc: int  # where that store is
    deepened_at: int  # the moment of that store
    retired: int  # the hart's instructions by then
    busy_at: int  # the last moment at which the hart needed its stack
    clock: int  # the hart's, once it has stopped
    lines: Annotated[Words, FOLLOWED_STACK_LINES // 64]  # a bit for each that it has stored to


class FloatNotes(Struct):
    """What a checked launch knows of a hart's float registers. See `float_checks`."""

    # A `Note` for each register. Each slot has one too, and then two lanes of what was spilled.
    registers: Annotated[Words, REGISTERS + 2 * SPILL_SLOTS]
    # For each kind of tensor operation: the latest one, and masks of the registers not yet awaited.
    sites: Annotated[Words, 4]
    turns: Annotated[Words, 4]
    written: Annotated[Words, 4]
    lent: Annotated[Words, 4]
    issued: int  # counts those turns
    overwritten_at: int
    reported: int  # a bit for a hash of each pc
    # The rest are masks of registers.
    lost_scalars: int  # the tensor unit overwrote these
    lost_vectors: int
    may_be_results: int  # a scalar move may well want what the unit has left there
    alarms: int  # their next use calls the runtime


class HartState(Struct):
    port: Annotated[Port, INLINE]
    hints: Annotated[Bytes, HINTS]  # for a hash of a line, 8 times the L1 slot that it last had
    shire: "ShireState"
    minion: Minion
    id: int
    host_stack: int  # which of the shire's it has
    timer: int  # a pointer to its `Timer`, or 0 unless the run is timed
    lanes: Annotated[Bytes, REGISTER_BYTES]  # routines pass loaded and stored data here
    offsets: Annotated[Bytes, REGISTER_BYTES]
    queue: Annotated[StructArray[QueuedOperation], QUEUE]
    float_notes: Annotated[FloatNotes, INLINE]
    end_states: Annotated[Words, TURN_ENDS]  # the digests that some earlier turns ended with
    end_clocks: Annotated[Words, TURN_ENDS]
    returns: Annotated[Words, RETURNS]  # while it is observed, ra and fp of each sp's last call
    # The rest is zeroed for each launch. What a spin must leave unchanged comes first.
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
    last_join: int  # while it waits at a barrier, the pc above the 13 bits that it wrote
    hot_region: CompiledRegion
    has_polled: int  # its last turn ended at a poll
    landing: int  # the site of the queued operation that is landing, or 0
    # The modules in shires/spin explain the anchor and the period.
    last_digest: int
    anchor: int
    turns_since_anchor: int
    anchor_lifetime: int
    changes_at_anchor: int  # the shire's `changes` when it last set out from the anchor
    rank: int  # under some seeds, the runnable hart of lowest rank goes first
    turn_start: int
    misses_before_turn: int
    full_turns: int  # how many turns in a row ran their full length
    repeats: int  # how many of those ended as an earlier one did
    divisor: int  # the greatest common divisor of the ticks between such repeats
    period: int  # the ticks that one pass round its spin takes, or 0


class LaunchState(Struct):
    """What all the shires of a launch start from."""

    code: TranslatedCode
    step: int  # the routine
    seed: int
    is_seeded: int
    is_observed: int
    takes_census: int
    roles: Bytes
    watched: Words  # places
    watched_count: int
    entry: int
    arguments: int
    environment: int
    stack_top: int
    stack_bytes: int
    first_cycle: int


class ShireState(Struct):
    link: Annotated[Link, INLINE]
    memory: Annotated[ShireMemory, INLINE]
    launch: Annotated[LaunchState, INLINE]
    code: TranslatedCode
    hart_entry: int
    host_stacks: int
    is_fresh: int
    timer: int  # 0 unless the run is timed
    host_float_mode: int
    spares: int  # see `bodies`
    harts: StructArray[HartState]  # null while the shire has no body
    minions: StructArray[Minion]
    stacks: Annotated[StructArray[Stack], HARTS_PER_SHIRE]  # as the `stack_users` left them
    # The rest is zeroed for each launch.
    barriers: Annotated[Words, BARRIERS]
    last_joins: Annotated[Words, BARRIERS]
    clash: Annotated[Words, 2]  # the first two joins that disagreed on a barrier's count
    has_barrier_readers: int  # another shire has read a barrier since one last changed
    broadcast_data: int
    # The next four are masks of harts.
    ended: int
    spinners: int
    pollers: int  # their last turn ended at a poll
    stack_users: int
    is_finished: int
    taken_host_stacks: int  # a mask
    has_own_stacks: int  # start-up code made them
    moments: int  # the latest moment of a `Stack`
    work: int  # instructions run, plus a fixed number for each tensor operation and poll
    slice_start: int
    next_hart: int
    turns: int
    spinners_woken_at: int
    has_scout: int  # one spinner has gone to look for the rest
    scout: int  # the last one's index
    scout_left_at: int  # on its clock
    changes_seen: int
    l2_clock_seen: int
    confirmations: int  # how many more passes the spinners make before the shire sleeps
    is_ranked: int
    shortest_turn: int
