"""Where two accesses can meet, and which two need an order."""

from etdist.check.state import Access
from memsys.addresses import is_dram
from memsys.observation import Act, Path, is_update
from noc.native.routines import inlined


@inlined
def path_of(access: Access) -> int:
    return access.act & 3


@inlined
def both_atomic(one: Access, other: Access) -> bool:
    return one.act & other.act & Act.ATOMIC != 0


@inlined
def l1_of(access: Access) -> int:
    """The hart whose L1 it would meet. Siblings share one while it is not split."""
    return access.hart & -2 if access.act & Act.SHARED_L1 else access.hart


@inlined
def meeting_level(place: int, one: Access, other: Access) -> int:
    if l1_of(one) == l1_of(other) and path_of(one) == Path.L1 and path_of(other) == Path.L1:
        return Path.L1
    is_global = path_of(one) == Path.HOME or path_of(other) == Path.HOME
    return (
        Path.HOME
        if is_global or one.hart >> 6 != other.hart >> 6 or not is_dram(place)
        else Path.L2
    )


@inlined
def is_cached_above(access: Access, level: int) -> bool:
    """If so, it goes through a copy that is later written back whole."""
    return path_of(access) < level


@inlined
def _flag_races(store: int, other: int) -> bool:
    """A lock is freed by a store while others swap. But a count is lost to a store beside it."""
    is_count = other & Act.UNUSED or other & (Act.ADD | Act.POLL) == Act.ADD
    return bool(not is_update(store) and (is_count or not is_update(other)))


@inlined
def _read_races(read: int, write: int) -> bool:
    if read & (Act.SWAP | Act.ADD):  # it is an update that changed nothing
        return not is_update(write)
    if read & Act.ATOMIC and read & Act.UNUSED:
        return False
    is_signal = write & Act.FENCED or (is_update(write) and not write & Act.ADD)
    return not (read & Act.DECIDES and is_signal)


@inlined
def can_race(one: int, other: int, is_flag: bool) -> bool:
    """Tell whether two acts on the same bytes need an order. One of them writes."""
    if one & other & Act.WRITE:
        if is_flag:
            return _flag_races(one, other) or _flag_races(other, one)
        return not (is_update(one) and is_update(other))
    if is_flag:
        return False
    return _read_races(other, one) if one & Act.WRITE else _read_races(one, other)
