"""Several cards in one host."""

import os
from collections.abc import Sequence
from contextlib import AbstractContextManager, ExitStack
from typing import Any, Self, overload

from etdist import configs
from etdist.api.device import Device, watch
from etdist.api.program import WatchedProgram
from etdist.api.streams import close_streams, report
from etdist.driver.dispatcher import Dispatcher
from etdist.driver.options import LaunchOptions
from etdist.host.values import whole_number
from etdist.jobs.recording import MOST_CARDS


class _Card(Device):
    def __init__(self, cards: list[Dispatcher], *placed: Any, **named: Any) -> None:
        self._cards = cards
        super().__init__(*placed, **named)


class Machine(Sequence[Device]):
    """Cards that run at once. Each is a Device, whose copies and events also reach the others."""

    def __init__(
        self,
        cards: int = 1,
        config: str | os.PathLike[str] | configs.Config = configs.DEFAULT,
        engine: str = "local",
        address: str | None = None,
        **options: Any,
    ) -> None:
        """All but `cards` is as for a Device."""
        self.dispatchers: list[Dispatcher] = []  # for `etdist exec`, which works on addresses
        with ExitStack() as opened:
            self._devices: list[Device] = [
                opened.enter_context(_Card(self.dispatchers, config, engine, address, **options))
                for _ in range(whole_number("cards", cards, 1, MOST_CARDS))
            ]
            opened.pop_all()
        self.config = self._devices[0].config

    def __len__(self) -> int:
        return len(self._devices)

    @overload
    def __getitem__(self, index: int) -> Device: ...

    @overload
    def __getitem__(self, index: slice) -> list[Device]: ...

    def __getitem__(self, index: int | slice) -> Device | list[Device]:
        return self._devices[index]

    def __repr__(self) -> str:
        return f"<Machine: {len(self)} x {self.config.name}>"

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: object, *_: object) -> None:
        self._close(may_raise=kind is None)

    def close(self) -> None:
        """As `Device.close`, for every card."""
        self._close(may_raise=True)

    def _close(self, *, may_raise: bool) -> None:
        """All streams end first, since one card's may wait for another's."""
        failures = close_streams(*self.dispatchers)
        with ExitStack() as closing:
            for device in self:
                closing.callback(device.close)
            report(failures, may_raise=may_raise)

    def watch(
        self,
        *,
        check: bool = False,
        timing: bool = False,
        seed: int | None = None,
        record: bool = False,
    ) -> AbstractContextManager[WatchedProgram]:
        """As `Device.watch`, with all cards in one program and on one clock."""
        return watch(self, LaunchOptions(seed=seed, check=check, timing=timing), record=record)
