"""The time of evictions, flushes and prefetches."""

from memsys.access import Level
from memsys.cache.l1 import MISSING, find_slot, slot_count
from memsys.timing.records import Trip, is_in_dram
from memsys.timing.requester import extend_event, log
from memsys.timing.shire_cache import (
    at_bank,
    beyond_shire,
    leave_shire,
    push_out,
    read,
    write,
    write_home,
)
from noc.native.primitives import bits, lowest_bit
from noc.native.routines import routine
from shires.isa.csrs import Csr
from shires.state import HartState
from shires.tensor.queue import TensorEvent
from shires.tensor.rows import line_address
from shires.timing.accesses import fill_l1, line_of
from shires.timing.flags import before_flag, note_look
from shires.timing.state import note_in_flight, timer_of
from shires.timing.units import enter_background, most_in_flight, rows_of, send_request


@routine
def _push_down(hart: HartState, address: int, line: int, level: int, keeps_copy: bool) -> None:
    timer = timer_of(hart)
    me, costs = timer.me, timer.me.cache.costs
    slot = send_request(hart)
    done = time = me.slots[slot] + costs.cache_op
    for way in range(slot_count(hart.port.l1)):
        if timer.lines[way] == address:
            if timer.dirty[way]:
                done = write(me, line, max(time, timer.arrivals[way]), TensorEvent.CACHE_OP)
            timer.dirty[way] = False
            timer.lines[way] = address if keeps_copy else 0
    if level >= Level.L3:
        done = max(done, at_bank(me, line, time) + costs.l2)
        push_out(me, line, done - costs.l2, keeps_copy, TensorEvent.CACHE_OP)
    if level == Level.MEMORY:
        write_home(me, Trip.TO_DRAM, line, time, TensorEvent.CACHE_OP)
    extend_event(me, TensorEvent.CACHE_OP, done)
    if most_in_flight(hart):
        me.slots[slot] = me.events[TensorEvent.CACHE_OP]


@routine
def _prefetch(hart: HartState, address: int, line: int, level: int, event: int) -> None:
    timer, way = timer_of(hart), find_slot(hart.port.l1, address)
    me = timer.me
    slot = send_request(hart)
    time = me.slots[slot]
    if level == Level.L1:
        if way != MISSING and timer.lines[way] != address:
            done = fill_l1(hart, way, address, line, time, slot, TensorEvent.CACHE_OP)
            extend_event(me, TensorEvent.CACHE_OP, done)
        return
    if level == Level.L2:
        me.slots[slot] = read(me, line, time, slot, event)
    else:
        time = leave_shire(me, line, time, 0)
        me.slots[slot] = time + me.cache.costs.l2 + beyond_shire(me.cache, line)
        log(me, Trip.READ, slot, event, line, time, me.slots[slot])
    extend_event(me, event, me.slots[slot])


@routine
def time_before_evict(hart: HartState, csr: int, control: int) -> None:
    """One line alone may be a flag. A hart that has not written it is polling."""
    if not bits(control, 0, 4):
        timer, address = timer_of(hart), line_address(control)
        way, line = find_slot(hart.port.l1, address), line_of(hart, address)
        if way != MISSING and timer.dirty[way]:
            before_flag(hart, line)
        else:
            note_look(hart, line)
            timer.evicted_line = line * (csr == Csr.EVICT_VA and bits(control, 58, 2) >= Level.L3)


@routine
def time_cache_op(hart: HartState, csr: int, control: int, x31: int) -> None:
    level, rows = bits(control, 58, 2), rows_of(hart, control)
    # A line that it evicts may be a flag, whose next read must wait for the writer.
    timer_of(hart).me.is_calm &= csr == Csr.PREFETCH_VA
    enter_background(hart)
    while rows:
        address = line_address(control) + lowest_bit(rows) * line_address(x31)
        rows &= rows - 1
        line = line_of(hart, address)
        if line < 0 or (level >= Level.L3 and not is_in_dram(line)):
            return
        if csr == Csr.PREFETCH_VA and level != Level.MEMORY:
            _prefetch(hart, address, line, level, TensorEvent.PREFETCH + (x31 & 1))
        elif csr != Csr.PREFETCH_VA and level != Level.L1:
            _push_down(hart, address, line, level, csr == Csr.FLUSH_VA)
            note_in_flight(hart)
