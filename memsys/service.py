"""The L3 and DRAM as one memory. It also stands in for the L2SCP of shires outside the mask."""

import functools
from typing import Annotated

from memsys.addresses import LINE
from memsys.storage.home import (
    Home,
    at_home,
    close_home,
    end_home_step,
    open_home,
    reset_home,
    serve,
    take_changes,
)
from memsys.storage.pool import host_pool
from memsys.storage.store import Extents
from memsys.timing.bills import Bills
from memsys.timing.chip import ChipStart, ChipTimes, TimedChip
from memsys.timing.weave import Weave, end_round, take_note
from noc.config import Config
from noc.messages import SERVICE, Kind, Link, after, close_link, first_in, is_in, kind_of, seal
from noc.native.routines import Owner, entry_of, routine
from noc.native.structs import INLINE, Struct, Words, borrow, pointer_to, reserve, size_of


class Service(Struct):
    link: Annotated[Link, INLINE]
    home: Annotated[Home, INLINE]
    weave: Weave  # in a timed run


@routine
def _step(service: Service) -> None:
    message = first_in(service.link.inbox)
    while is_in(service.link.inbox, message):
        if kind_of(message) == Kind.TIMING:
            take_note(service.weave, message)
        else:
            serve(service.home, message)
        message = after(message)
    if service.weave.pointer:
        end_round(service.weave)
    end_home_step(service.home)
    seal(service.link)


class MemoryService(Owner):
    def __init__(self, config: Config) -> None:
        self._config = config
        self._memory = reserve(size_of(Service))
        self._state = state = Service(pointer_to(self._memory))
        self.link, self._home = state.link, state.home
        self.link.node = SERVICE
        self.link.step = entry_of(_step).pointer
        open_home(self._home, self.link, host_pool().state, config.dram_bytes)

    def _release(self) -> None:
        close_home(self._home)
        close_link(self.link)

    def begin(self, zeros: int, table: int, timed: ChipStart | None = None) -> None:
        if timed:
            self._chip.begin(timed)
        self._state.weave = self._chip.weave if timed else Weave(0)
        self._home.image.zeros, self._home.image.table = zeros, Words(table)
        reset_home(self._home)

    @functools.cached_property
    def _chip(self) -> TimedChip:
        return TimedChip(self._config, self.link)

    def bill_to(self, bills: Bills) -> None:
        """Follows `begin`, in a timed run whose harts have probes."""
        self._state.weave.bills = bills

    def times(self, shire: int) -> ChipTimes:
        return self._chip.times(shire)

    def take_l3(self) -> bytes:
        """The packed tags that timed launches have left, once the last has ended."""
        return self._chip.l3.pack()

    def line(self, place: int) -> bytes:
        return borrow(at_home(self._home, place), LINE).tobytes()

    def take_changes(self) -> Extents:
        return take_changes(self._home)
