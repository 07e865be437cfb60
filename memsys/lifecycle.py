"""Sets up and tears down a shire's memory system: for its lifetime, a launch and a step."""

from memsys.addresses import DRAM_PLACE
from memsys.cache.bypass import take_reply
from memsys.cache.l1 import write_back_l1
from memsys.cache.l2 import empty_l2
from memsys.census import close_census, open_census
from memsys.lapses import forget_spans
from memsys.ports import port_of
from memsys.state import BANKS, COALESCING_ENTRIES, EVERY_HART_MASK, ShireMemory
from memsys.storage.home import close_home, end_home_step, open_home, reset_home, serve
from memsys.storage.pool import ExtentPool
from memsys.transport.requests import release_delayed, take_ack
from memsys.transport.view import ViewPage, take_lines, take_notice
from noc.dice import pick, pick_bit
from noc.messages import NODES, Kind, Link, Message, kind_of, source_of
from noc.native.containers import clear_table, close_table, open_table, release
from noc.native.primitives import copy, fill
from noc.native.routines import inlined, routine
from noc.native.structs import WORD, size_of

VIEW_PAGE_BYTES = size_of(ViewPage)
EVERY_PLACE = 1 << 62
# This is long enough for another shire to hear of a flag, and fetch it, ahead of the delayed data.
MEAN_DELAYED_STEPS = 8


@routine
def open_memory(memory: ShireMemory, link: Link, pool: ExtentPool) -> None:
    memory.link, memory.index = link, link.node
    open_home(memory.home, link, pool, 0)
    open_table(memory.pages, DRAM_PLACE + memory.geometry.dram_bytes >> 12, VIEW_PAGE_BYTES)
    open_table(memory.watched, DRAM_PLACE + memory.geometry.dram_bytes >> 12, WORD)
    open_census(memory.census, DRAM_PLACE + memory.geometry.dram_bytes >> 6)


@routine
def close_memory(memory: ShireMemory) -> None:
    close_home(memory.home)
    close_table(memory.pages)
    close_table(memory.watched)
    close_census(memory.census)
    release(memory.delayed_writes)


@routine
def take_image(memory: ShireMemory) -> None:
    """Go on from a new image of memory, keeping the caches.

    No message may be in flight, and the image must hold every home's changes.
    """
    reset_home(memory.home)
    clear_table(memory.pages)
    forget_spans(memory)
    copy(memory.acked_before.pointer, memory.acked.pointer, NODES * WORD)
    memory.frames_taken = 0
    memory.changes += 1


@routine
def reset_memory(memory: ShireMemory) -> None:
    empty_l2(memory, 0, EVERY_PLACE)  # an abandoned run leaves lines
    fill(memory.coalescing.pointer, 0, BANKS * COALESCING_ENTRIES * WORD)
    for home in range(NODES):
        memory.sent[home] = memory.acked[home] = memory.atomics_sent[home] = 0
    take_image(memory)
    memory.ack_waiters = memory.fetched = memory.changes = memory.writer_spins = 0
    memory.storing_harts = memory.lapse_count = memory.link.has_lapses = 0
    memory.l2_clock = memory.has_coalesced = memory.next_displaced = memory.frames_fetching = 0
    memory.unacked_homes = memory.unacked_atomic_homes = 0
    memory.delayed_writes.used = memory.delayed_pages = 0


@routine
def begin_memory_step(memory: ShireMemory) -> None:
    memory.is_urgent = False
    if memory.unacked_homes >> memory.index & 1:
        # The NoC has ordered the last outbox, and with it the notices of this shire's own L2SCP.
        take_ack(memory, memory.index, memory.sent[memory.index])
    if memory.delayed_writes.used and not pick(memory.dice, MEAN_DELAYED_STEPS):
        release_delayed(memory)


@inlined
def take_message(memory: ShireMemory, message: Message) -> None:
    kind = kind_of(message)
    if kind == Kind.NOTICE:
        if source_of(message) != memory.index:
            take_notice(memory, message)
    elif kind == Kind.LINES:
        take_lines(memory, message)
    elif kind == Kind.REPLY:
        take_reply(memory, message)
    elif kind == Kind.ACK:
        home = source_of(message)
        take_ack(memory, home, memory.acked_before[home] + message.detail)
    else:
        memory.changes += serve(memory.home, message)


@routine
def end_memory_step(memory: ShireMemory) -> bool:
    """Send what the step owes, and tell whether another is needed even if no message comes."""
    end_home_step(memory.home)
    return memory.delayed_writes.used != 0 or memory.unacked_homes >> memory.index & 1 != 0


@routine
def evict_everything(memory: ShireMemory, dead_place: int, dead_bytes: int) -> None:
    """Write the caches back as the kernel ends. Lines in the span that is dead are dropped."""
    memory.writer_spins = False
    remaining = EVERY_HART_MASK
    while remaining:
        index = pick_bit(memory.dice, remaining)
        remaining &= ~(1 << index)
        write_back_l1(port_of(memory, index), dead_place, dead_bytes)
    empty_l2(memory, dead_place, dead_bytes)
