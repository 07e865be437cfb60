"""The address map. A *place* numbers a byte of storage: all the L2SCPs first, then DRAM."""

from noc.native.primitives import bits, is_below
from noc.native.routines import inlined, separate
from noc.native.structs import Struct

LINE = 64
PAGE = 4096
EXTENT = 1 << 16
ALL_BYTES = -1  # a byte mask that covers a whole line
# This is far from any address that exists, so that the test for a hit needs no valid bit.
NO_LINE = 0x5EAD_0000_DEAD_0001

SCP_BASE = 0x8000_0000
STRIPED_SCP_BASE = 0xC000_0000
ESR_BASE = 0x1_0000_0000
DRAM_BASE = 0x80_0000_0000
USER_DRAM = 0x80_0400_0000

SCP_BITS = 23
OWN_SCP = 0x7F
MASTER_SHIRE = 32
DRAM_PLACE = 64 << SCP_BITS
DRAM_SHIFT = DRAM_PLACE - DRAM_BASE  # added to a DRAM address, it gives the place

# `locate` gives these instead of a place.
FORBIDDEN = -1  # an access fault
ABSENT = -2  # a bus error


class Geometry(Struct):
    dram_bytes: int
    scp_bytes: int
    shires: int


def place_of(address: int) -> int:
    """Return the place of an address from the host: DRAM, or an L2SCP in the unstriped format."""
    return address + DRAM_SHIFT if address >= DRAM_BASE else address - SCP_BASE


def address_of(place: int) -> int:
    return place - DRAM_SHIFT if place >= DRAM_PLACE else place + SCP_BASE


@inlined
def is_dram(place: int) -> bool:
    return place >= DRAM_PLACE


@inlined
def scp_shire(address: int) -> int:
    if address < STRIPED_SCP_BASE:
        return bits(address, SCP_BITS, 7)
    return bits(address, 28, 2) << 5 | bits(address, 6, 5)


@inlined
def shire_exists(geometry: Geometry, shire: int) -> bool:
    return shire < geometry.shires or shire == MASTER_SHIRE


@separate
def _locate_in_scp(geometry: Geometry, own_shire: int, address: int) -> int:
    if not SCP_BASE <= address < ESR_BASE:
        return FORBIDDEN
    shire, offset = scp_shire(address), bits(address, 0, SCP_BITS)
    if address >= STRIPED_SCP_BASE:
        offset = bits(address, 11, 17) << 6 | bits(address, 0, 6)
    if shire == OWN_SCP:
        shire = own_shire
    if offset >= geometry.scp_bytes or not shire_exists(geometry, shire):
        return ABSENT
    return shire << SCP_BITS | offset


@inlined
def locate(geometry: Geometry, own_shire: int, address: int) -> int:
    """Return the place that a hart's address names, or FORBIDDEN or ABSENT."""
    if is_below(address - USER_DRAM, geometry.dram_bytes - (USER_DRAM - DRAM_BASE)):
        return address + DRAM_SHIFT
    return _locate_in_scp(geometry, own_shire, address)


@inlined
def byte_mask(place: int, nbytes: int) -> int:
    """Return a mask of the bytes of its line that an access covers."""
    return ((2 << nbytes - 1) - 1) << (place & LINE - 1)


@inlined
def line_bit(place: int) -> int:
    """Return a line's bit in a mask of its page's 64 lines."""
    return 1 << bits(place, 6, 6)
