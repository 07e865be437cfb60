"""Which two accesses see each other without help, and where any two can meet."""

from etdist.check.state import Access
from memsys.addresses import is_dram
from memsys.observation import Act, Path
from noc.native.routines import inlined, routine


@inlined
def path_of(access: Access) -> int:
    return access.act & 3


@inlined
def both_atomic(one: Access, other: Access) -> bool:
    return one.act & other.act & Act.ATOMIC != 0


@routine
def meeting_level(place: int, one: Access, other: Access) -> int:
    if one.hart == other.hart and path_of(one) == Path.L1 and path_of(other) == Path.L1:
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
