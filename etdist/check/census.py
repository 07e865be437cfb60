"""Adds up the shires' counts of how each line was used, and picks the lines to watch."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from etdist.jobs.recording import Recording
from etdist.jobs.regions import StackArea, blanks_of, edges_of
from memsys.addresses import LINE, place_of
from memsys.observation import HART_BITS, Use
from noc.native.containers import LEAF, ByteBuffer, contents, push, release
from noc.native.primitives import count_bits
from noc.native.routines import routine
from noc.native.structs import Counts, Struct, Words, pointer_to, size_of

Census = tuple[NDArray[np.int64], NDArray[np.uint32]]  # the numbers of leaves, and their entries

ANY_WRITE = Use.WRITTEN | Use.WRITTEN_ATOMICALLY
PATHS = 15 * Use.FIRST_PATH
FLAG_MASKS = np.array(
    [sum(0xFF << 8 * n for n in range(8) if polled >> n & 1) for polled in range(256)], np.uint64
).view(np.int64)


class Stacks(Struct):
    """A `regions.StackArea`, with places for its addresses."""

    start: int
    end: int
    top: int
    each: int


@routine
def _add(totals: int, rows: Words, counts: int, leaves: int) -> None:
    for leaf in range(leaves):
        total, count = Counts(totals + rows[leaf] * LEAF * 4), Counts(counts + leaf * LEAF * 4)
        for n in range(LEAF):
            both = total[n] & count[n] & Use.TOUCHED
            total[n] |= count[n] & ~HART_BITS | Use.SHARED if both else count[n]


@routine
def _may_race(use: int) -> bool:
    """Atomics that nobody reads, however many, are no race and order nothing."""
    is_written = use & Use.WRITTEN or (use & Use.WRITTEN_ATOMICALLY and use & Use.READ)
    has_two_paths = count_bits(use & PATHS) > 1 and use & ANY_WRITE
    return bool((is_written and use & Use.SHARED) or has_two_paths)


@routine
def _reads_blank(use: int) -> bool:
    """A shared line that is read before its write may be racing, which is another finding."""
    if use & ANY_WRITE:
        return use & (Use.READ_FIRST | Use.SHARED) == Use.READ_FIRST
    return use & Use.READ != 0


@routine
def _pick(
    picked: ByteBuffer,
    leaves: Words,
    count: int,
    uses: Counts,
    edges: Words,
    blanks: Words,
    stacks: Stacks,
) -> None:
    """`edges` and `blanks` are sorted places at which being inside flips."""
    edge = blank = 0
    for n in range(count * LEAF):
        if not uses[n]:
            continue
        place, use = (leaves[n // LEAF] * LEAF + n % LEAF) * LINE, uses[n]
        while edges[edge] <= place:
            edge += 1
        while blanks[blank] <= place:
            blank += 1
        inside = min(edges[edge] - place, LINE) if edge & 1 else 0
        is_blank = blank & 1 and _reads_blank(use)
        owner = (stacks.top - 1 - place) // stacks.each if stacks.start <= place < stacks.end else 0
        is_intruded = use & ANY_WRITE and owner > use & HART_BITS
        if inside < LINE or is_blank or is_intruded or _may_race(use):
            push(picked, place)
            push(picked, use // Use.FIRST_POLLED)
            push(picked, -1 << inside if inside < LINE else 0)
            push(picked, -1 if is_blank else 0)
            push(picked, owner)


def add_up(censuses: Sequence[Census]) -> Census:
    leaves = np.unique(np.concatenate([numbers for numbers, _ in censuses]))
    totals = np.zeros((len(leaves), LEAF), np.uint32)
    for numbers, counts in censuses:
        rows = np.searchsorted(leaves, numbers)
        _add(pointer_to(totals), Words(pointer_to(rows)), pointer_to(counts), len(rows))
    return leaves, totals


def plain_suspects(places: NDArray[np.int64]) -> NDArray[np.int64]:
    """Rows as from `find_suspects`, for lines of which nothing else is known."""
    return np.pad(places[:, None], ((0, 0), (0, 4)))


def find_suspects(census: Census, recording: Recording) -> NDArray[np.int64]:
    """Rows that are each an `observer.Suspect`."""
    leaves, totals = census
    empty = np.zeros(size_of(ByteBuffer), np.uint8)
    edges, blanks = edges_of(recording.jobs), blanks_of(recording)
    *addresses, each = StackArea.of(recording.job)
    stacks = np.array([*map(place_of, addresses), each], np.int64)
    picked = ByteBuffer(pointer_to(empty))
    _pick(
        picked,
        Words(pointer_to(leaves)),
        len(leaves),
        Counts(pointer_to(totals)),
        Words(pointer_to(edges)),
        Words(pointer_to(blanks)),
        Stacks(pointer_to(stacks)),
    )
    suspects = contents(picked).view(np.int64).reshape(-1, 5).copy()
    release(picked)
    suspects[:, 1] = FLAG_MASKS[suspects[:, 1]]
    return suspects
