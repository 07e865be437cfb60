"""What the operators keep for each Device: a stream, their kernels, and memory to use again."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from functools import cached_property
from pathlib import Path
from typing import Any

from etdist.api.allocator import Allocator
from etdist.api.buffers import Buffer, Kernel
from etdist.api.device import Device
from etdist.api.streams import Event
from etdist.driver.options import LaunchOptions
from etdist.driver.run import Run
from etdist.errors import InputError, KernelFault, printable

KERNELS = Path(__file__).with_name("kernels")
WORKSPACE = range(0x1000, 0xC_0000)  # of each scratchpad, as in kernels/array.h
MOST_SPARE_BYTES = 256 << 20
MOST_QUEUED = 2048

_mask: ContextVar[int | None] = ContextVar("shires", default=None)


@contextmanager
def on_shires(mask: int | None) -> Iterator[None]:
    """Run the operators of the block on the shires of this mask, on every card."""
    token = _mask.set(mask)
    try:
        yield
    finally:
        _mask.reset(token)


def synchronize(*devices: Device) -> None:
    """Wait for the operators so far on these cards, and raise the first error of theirs."""
    for device in devices:
        Card.of(device).wait()


class Card:
    """Operators queue up in one stream, so memory that is dropped can be used again at once."""

    def __init__(self, device: Device) -> None:
        self.device, self.stream = device, device.stream()
        self._kernels: dict[tuple[Any, ...], Kernel] = {}
        self._scratchpad = Allocator(WORKSPACE.stop, device.config.l2scp_bytes)
        self._queued = 0
        self.last: Event[Any] | None = None  # of the commands that write arrays, since `wait`
        # Finalizers may run at any moment, so they only add to these lists.
        self.spare_buffers: defaultdict[int, list[Buffer]] = defaultdict(list)
        self.spare_offsets: list[int] = []

    @classmethod
    def of(cls, device: object) -> "Card":
        if not isinstance(device, Device):
            given = type(device).__name__
            raise InputError(f"an array needs a Device, such as machine[0], not {given}")
        # The Device holds its Card, so that the two go away together.
        card: Card = vars(device).get("_card") or vars(device).setdefault("_card", cls(device))
        return card

    @cached_property
    def anchor(self) -> Buffer:
        """Tells a launch which Device an array in the scratchpads belongs to."""
        return self.device.alloc(0)

    def shares_machine_with(self, other: "Card") -> bool:
        return other.device._dispatcher in self.device._dispatcher.cards

    def allocate(self, nbytes: int) -> Buffer:
        """A buffer in DRAM, with any contents."""
        if spare := self.spare_buffers[nbytes]:
            return spare.pop()
        kept = list(self.spare_buffers.items())
        if sum(size * len(buffers) for size, buffers in kept) > MOST_SPARE_BYTES:
            self.wait()
            for _, buffers in kept:
                while buffers:
                    buffers.pop().free()
        return self.device.alloc(nbytes, name="array")

    def allocate_in_scratchpads(self, nbytes: int) -> int:
        """The offset of so many bytes in every shire's scratchpad."""
        while self.spare_offsets:
            self._scratchpad.free(self.spare_offsets.pop())
        try:
            return self._scratchpad.allocate(nbytes)
        except InputError:
            room = max(self.device.config.l2scp_bytes - WORKSPACE.stop, 0)
            raise InputError(
                f"the array needs {nbytes:,} bytes in each shire's scratchpad, and so many are not "
                f"free; all arrays there share {room:,}, and a row stays in one shire"
            ) from None

    def shires(self, most: int = 32) -> int:
        """The mask that is in force, or its first few shires."""
        mask = rest = LaunchOptions(_mask.get()).mask_on(self.device.config)
        for _ in range(min(most, mask.bit_count())):
            rest &= rest - 1
        return mask ^ rest

    def launch(
        self, source: Path, args: Any, shires: int, flags: Sequence[str] = (), version: int = 0
    ) -> Event[Run]:
        """Queue a kernel, which is loaded the first time that this version of it runs."""
        if (key := (source, version, *flags)) not in self._kernels:
            self._kernels[key] = self.device.load(source, flags)
        if self._queued >= MOST_QUEUED:
            self.wait()
        self._queued += 1
        self.last = self.stream.launch(self._kernels[key], args, shires)
        return self.last

    def wait(self) -> None:
        self._queued, self.last = 0, None
        try:
            self.stream.wait()
        except KernelFault as fault:
            # The call that queued the kernel is long past, so its own words must name it.
            for hart, text in fault.run.prints:
                if hart == fault.hart:
                    fault.add_note(printable(text.strip()))
            raise
