"""The words that a spin reads. If it does nothing else, it need not run until one of them changes.

Translated code notes any other call on the runtime. Plain accesses show in the L1's stamps.
"""

from memsys.atomics import read_word
from memsys.cache.l1 import slot_count
from memsys.observation import LONG_SPIN, Act, Path, note_access
from memsys.state import NOT_JUST_POLLS, Port
from memsys.transport.view import is_own, peek
from noc.native.routines import inlined, routine


@routine
def may_poll_through_l1(port: Port, since: int, misses: int) -> bool:
    """Tell whether the turn since that clock, and that count of misses, may wait on a plain load.

    Beside an atomic's poll, a hit only reads the hart's own copy, such as a pointer to the flag.
    """
    l1, newest = port.l1, 0
    for slot in range(0 if port.polled_count else slot_count(l1)):
        newest = max(newest, l1.stamps[slot])
    return l1.is_shared != 0 or newest > since or port.l1_misses != misses


@inlined
def may_see_change(port: Port) -> bool:
    """Tell whether a parked spinner could see anything new if it went round again."""
    if port.polled_count == NOT_JUST_POLLS:
        return True
    for n in range(port.polled_count):
        word = port.words[n]
        source = peek(port.memory, word.place)
        if not source or read_word(source, word.size) != word.value:
            return True
    return False


@inlined
def must_fetch_to_see(port: Port) -> bool:
    """Tell whether a parked spinner polls one word, whose value the shire no longer knows."""
    return port.polled_count == 1 and not peek(port.memory, port.words[0].place)


@inlined
def needs_notices(port: Port) -> bool:
    """Tell whether a write at another home could end this hart's spin."""
    if port.polled_count == NOT_JUST_POLLS:
        return True
    for n in range(port.polled_count):  # noqa: SIM110
        if not is_own(port.memory, port.words[n].place):
            return True
    return False


@routine
def tell_of_skipped_polls(port: Port) -> None:
    """Report the polls that parking saved, so that the checker sees a spin miss a cached write."""
    if may_see_change(port):
        return
    pc = port.pc
    for n in range(port.polled_count * LONG_SPIN):
        word = port.words[n // LONG_SPIN]
        port.pc = word.pc
        note_access(port, Path.HOME | Act.ATOMIC | Act.READ, word.place, word.size, 0, 0)
    port.pc = pc
