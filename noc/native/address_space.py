"""Takes address space from the host, which may limit it, as `ulimit -v` does.

A routine cannot raise, and neither it nor LLVM survives a failed `malloc`. So every large mapping
leaves headroom, and the error comes while small allocations still succeed.
"""

import ctypes
import mmap
import resource

from noc.native.routines import external, routine

HEADROOM = 512 << 20
MAP_NORESERVE = 0x4000
FLAGS = mmap.MAP_PRIVATE | mmap.MAP_ANONYMOUS | MAP_NORESERVE
READ_WRITE = mmap.PROT_READ | mmap.PROT_WRITE
MADV_HUGEPAGE = mmap.MADV_HUGEPAGE
MAP_FAILED = -1
M_ARENA_MAX = -8

map_memory = external("mmap", 6)
madvise = external("madvise", 3)
unmap = external("munmap", 2)


@routine
def map_aligned(nbytes: int) -> int:
    """Map `nbytes` of zeros, a power of two, aligned to that size. Return 0 if there is no room."""
    total = nbytes + HEADROOM
    start = map_memory(0, total, READ_WRITE, FLAGS, -1, 0)
    if start == MAP_FAILED:
        return 0
    aligned = start + nbytes - 1 & -nbytes
    unmap(start, aligned - start)
    unmap(aligned + nbytes, start + total - aligned - nbytes)
    madvise(aligned, nbytes, MADV_HUGEPAGE)
    return aligned


def require_room(nbytes: int) -> None:
    try:
        if limit():
            mmap.mmap(-1, nbytes, FLAGS, prot=0).close()
    except OSError:
        raise out_of_memory() from None


def limit() -> int | None:
    nbytes, _ = resource.getrlimit(resource.RLIMIT_AS)
    return None if nbytes == resource.RLIM_INFINITY else nbytes


def limit_arenas() -> None:
    """glibc maps 64 MB for each thread that allocates. Under a limit, they get a sixteenth."""
    if nbytes := limit():
        ctypes.CDLL(None).mallopt(M_ARENA_MAX, max(nbytes >> 30, 1))


def out_of_memory() -> MemoryError:
    if nbytes := limit():
        return MemoryError(
            f"this process is out of address space: `ulimit -v` allows {nbytes >> 20:,} MB; "
            "raise that, or close Devices and free buffers"
        )
    return MemoryError("the host ran out of memory")
