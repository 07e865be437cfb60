"""What probed code calls before each instruction and each access."""

from memsys.addresses import LINE, is_dram, locate
from memsys.atomics import read_word
from memsys.cache.l1 import MISSING, find_slot
from memsys.cache.l2 import find_line
from memsys.ports import give_way
from memsys.state import LANES, Wait
from noc.native.routines import inlined, routine, separate
from shires.calls import find_site
from shires.probes.state import (
    MOST_SLICES,
    HartProbe,
    InstructionCounts,
    Mark,
    Probes,
    Reason,
    Touch,
)
from shires.state import HartState
from shires.timing.state import timer_of

UNTIMED = -1
RUNS_FOR_A_SAMPLE = 61


@inlined
def _halfword(hart: HartState, pc: int) -> int:
    return pc - hart.shire.code.start >> 1


@separate
def _pause(hart: HartState, probes: Probes, reason: int, subject: int) -> None:
    """Pause the chip. The scheduler calls Python as for a translation, and comes straight back."""
    probes.reason, probes.subject, hart.needs_code = reason, subject, True
    give_way(hart.port)


@inlined
def _offer_pause(hart: HartState, probes: Probes, reason: int, subject: int) -> None:
    probes.tick += 1
    if reason or probes.tick >= probes.pause_at:
        _pause(hart, probes, reason if reason else Reason.TICK, subject)


@separate
def _note_hart_switch(hart: HartState, probes: Probes) -> None:
    other, probes.running = probes.running, hart
    if other.pointer:
        probes.harts[other.id].waited_for = other.port.waits_for
        if other.port.waits_for == Wait.ENDED:
            must_pause = other.port.cause != 0 or probes.harts[other.id].steps != 0
            _offer_pause(hart, probes, Reason.ENDED if must_pause else Reason.NONE, other.id)


@inlined
def _close_instruction(hart: HartState, probes: Probes, own: HartProbe, time: int) -> None:
    index = _halfword(hart, own.pc)
    is_notable = time - own.time > probes.longest_unsliced or probes.marks[index] & Mark.SLICE != 0
    if own.is_traced and is_notable:
        if probes.slice_count < MOST_SLICES:
            new = probes.slices[probes.slice_count]
            new.hart, new.pc, new.start, new.end = hart.id, own.pc, own.time, time
            new.waited_for, new.retired = own.waited_for, own.retired
        probes.slice_count += 1


@inlined
def _vote_for_callers(hart: HartState, tally: InstructionCounts) -> None:
    """This is Boyer and Moore's majority vote."""
    if tally.runs % RUNS_FOR_A_SAMPLE == 0:
        site = find_site(hart)
        tally.site = tally.site if tally.lead else site
        tally.lead += 1 if site == tally.site else -1


@routine
def probe_instruction(hart: HartState, pc: int, now: int) -> None:
    probes, index = Probes(hart.shire.code.probes), _halfword(hart, pc)
    own = probes.harts[hart.id]
    hart.port.pc = pc
    if probes.running.pointer != hart.pointer:
        _note_hart_switch(hart, probes)
    time = probes.retired if now == UNTIMED else now + timer_of(hart).me.lag
    if own.retired:
        _close_instruction(hart, probes, own, time)
    else:
        own.first_time = time
    own.pc, own.time, own.previous_tick, own.tick = pc, time, own.tick, probes.tick + 1
    reason = Reason.BREAKPOINT if probes.marks[index] & Mark.BREAKPOINT else Reason.NONE
    if own.steps:
        own.steps -= 1
        reason = reason if own.steps else Reason.STEP
    _offer_pause(hart, probes, reason, hart.id)
    own.address = own.line = own.waited_for = 0
    own.retired += 1
    probes.retired += 1
    _vote_for_callers(hart, probes.tallies[index])
    probes.tallies[index].runs += 1


@inlined
def _count_misses(hart: HartState, probes: Probes, own: HartProbe, line: int) -> None:
    if line == own.line:
        return
    memory, own.line = hart.port.memory, line
    place = locate(memory.geometry, memory.index, line)
    if place >= 0 and find_slot(hart.port.l1, line) == MISSING:
        tally = probes.tallies[_halfword(hart, own.pc)]
        tally.l1_misses += 1
        tally.l2_misses += is_dram(place) and not find_line(memory, place)


@routine
def probe_access(hart: HartState, touch: int, address: int, size: int) -> None:
    probes = Probes(hart.shire.code.probes)
    own, reason = probes.harts[hart.id], Reason.NONE
    if not own.address:
        own.address = address
    if touch & Touch.CACHED:
        probes.tallies[_halfword(hart, own.pc)].l1_bytes += size
        _count_misses(hart, probes, own, address & -LINE)
        _count_misses(hart, probes, own, address + size - 1 & -LINE)
    for index in range(probes.watchpoint_count):
        point = probes.watchpoints[index]
        if point.touches & touch and address < point.end and point.start < address + size:
            probes.watchpoint, reason = index, Reason.WATCHPOINT
    _offer_pause(hart, probes, reason, hart.id)


@separate
def probe_row(hart: HartState, touch: int, address: int, size: int) -> None:
    """Probe a row of a tensor or cache operation as it lands. Only the runtime calls this."""
    probe_access(hart, touch, address, size)


@routine
def probe_lanes(hart: HartState, touch: int, base: int, size: int, mask: int) -> None:
    """Probe the access of each lane, whose offset is in `hart.offsets`."""
    for lane in range(LANES):
        if mask >> lane & 1:
            probe_access(hart, touch, base + read_word(hart.offsets.pointer + 4 * lane, 4), size)
