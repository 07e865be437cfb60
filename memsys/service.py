"""The L3 and DRAM as one memory. It also stands in for the L2SCP of shires outside the mask."""

from typing import Annotated

from configs import Config
from memsys.addresses import LINE
from memsys.home import (
    Home,
    at_home,
    close_home,
    end_home_step,
    open_home,
    reset_home,
    serve,
    take_changes,
)
from memsys.pool import host_pool
from memsys.store import Extents
from noc.messages import SERVICE, Link, after, close_link, first_in, is_in, seal
from noc.native.routines import entry_of, routine
from noc.native.structs import INLINE, Struct, Words, borrow, pointer_to, reserve, size_of


class Service(Struct):
    link: Annotated[Link, INLINE]
    home: Annotated[Home, INLINE]


@routine
def _step(service: Service) -> None:
    message = first_in(service.link.inbox)
    while is_in(service.link.inbox, message):
        serve(service.home, message)
        message = after(message)
    end_home_step(service.home)
    seal(service.link)


class MemoryService:
    def __init__(self, config: Config) -> None:
        self._memory = reserve(size_of(Service))
        state = Service(pointer_to(self._memory))
        self.link, self._home = state.link, state.home
        self.link.node = SERVICE
        self.link.step = entry_of(_step).pointer
        open_home(self._home, self.link, host_pool().state, config.dram_bytes)

    def __del__(self) -> None:
        self.take_changes()
        close_home(self._home)
        close_link(self.link)

    def begin(self, zeros: int, table: int) -> None:
        self.take_changes()
        reset_home(self._home, zeros, Words(table))

    def line(self, place: int) -> bytes:
        return borrow(at_home(self._home, place), LINE).tobytes()

    def take_changes(self) -> Extents:
        return take_changes(self._home)
