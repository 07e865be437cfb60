"""How a hart waits, is woken and fails. Each hart has its own stack, so waiting is a call."""

from memsys.access import Cause
from memsys.addresses import ABSENT, NO_LINE, locate
from memsys.state import NOT_JUST_POLLS, POLLED_WORDS, POLLS, WAYS, Port, ShireMemory, Wait
from noc.native.fibers import switch
from noc.native.primitives import call, is_below
from noc.native.routines import inlined, routine, separate
from noc.native.structs import offset_of

STACK = offset_of(Port, "stack")
GUARDED = 2  # marks a byte in `is_code` that is surely code, so that a store to it is an error
MOST_POLLS_IN_A_LOOP = 128
PC_BITS = 40
PC_MASK = (1 << PC_BITS) - 1


@inlined
def port_of(memory: ShireMemory, index: int) -> Port:
    return Port(memory.ports[index])


@inlined
def site_of(port: Port) -> int:
    """Return the hart's pc, with a hash of its callers above it. See `shires.calls`."""
    return call(port.memory.find_site, port.pointer)


@inlined
def forget_hits(port: Port) -> None:
    """Make the hart's next access to each line in its L1 call the runtime."""
    l1 = port.l1
    for slot in range((l1.set_mask + 1) * WAYS):
        l1.read_tags[slot] = l1.write_tags[slot] = NO_LINE


@inlined
def give_way(port: Port) -> None:
    """Switch to the scheduler. The hart stays runnable, and goes on in its next turn."""
    switch(port.pointer + STACK, port.memory.scheduler_stack, 0)


@inlined
def park(port: Port, reason: int, subject: int) -> None:
    """Stop the hart until it is woken. The caller must check again for what it awaits."""
    port.waits_for, port.subject = reason, subject
    port.memory.runnable &= ~(1 << port.index)
    give_way(port)
    port.waits_for = Wait.NOTHING


@routine
def wake(port: Port, reason: int) -> None:
    if port.waits_for == reason:
        port.memory.runnable |= 1 << port.index


@separate
def end_hart(port: Port, cause: int, culprit: int) -> None:
    """End the hart for this cause. The call never returns."""
    port.cause, port.culprit = cause, culprit
    while True:
        park(port, Wait.ENDED, 0)


@inlined
def place_or_fault(port: Port, address: int, cause: int) -> int:
    place = locate(port.memory.geometry, port.memory.index, address)
    if place < 0:
        end_hart(port, Cause.BUS_ERROR if place == ABSENT else cause, address)
    return place


@inlined
def is_near_code(memory: ShireMemory, address: int, nbytes: int) -> bool:
    return bool(is_below(address + nbytes - 1 - memory.code_start, memory.code_bytes + nbytes - 1))


@separate
def _protect_code(port: Port, address: int, nbytes: int) -> None:
    memory = port.memory
    for offset in range(address - memory.code_start, address - memory.code_start + nbytes):
        if is_below(offset, memory.code_bytes) and memory.is_code[offset] == GUARDED:
            end_hart(port, Cause.CODE_WRITE, address)


@inlined
def protect_code(port: Port, address: int, nbytes: int) -> None:
    if is_near_code(port.memory, address, nbytes):
        _protect_code(port, address, nbytes)


@inlined
def note_poll(port: Port, address: int) -> None:
    """An instruction that asks about the same address again is waiting: end the turn soon."""
    slot, key = port.pc >> 2 & POLLS - 1, address ^ port.pc << 24
    if port.polls[slot] == key or port.kept_poll == key:
        port.limit = 0
    # The polls of a loop over several flags displace each other, so one is kept for longer.
    port.polls_since_kept += 1
    if port.kept_poll == key or port.polls_since_kept > MOST_POLLS_IN_A_LOOP:
        port.kept_poll, port.polls_since_kept = key, 0
    port.polls[slot] = key
    port.last_poll, port.last_poll_pc = address, port.pc


@inlined
def note_word(port: Port, place: int, size: int, value: int) -> None:
    """Remember a word that an atomic has read without changing it, in case this is a spin."""
    if port.polled_count < POLLED_WORDS:
        word = port.words[port.polled_count]
        word.place, word.size, word.value, word.pc = place, size, value, port.pc
    port.polled_count = min(port.polled_count + 1, NOT_JUST_POLLS)
