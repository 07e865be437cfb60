"""The outcome of a launch."""

import os
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, ClassVar

import numpy as np
from numpy.typing import DTypeLike, NDArray

from etdist.check.race import Race
from etdist.errors import InputError, KernelWarning
from etdist.firmware.trace import Parts
from etdist.host.values import view_as
from etdist.jobs.job import Job, MemoryRegion
from etdist.jobs.recording import Recording
from etdist.record.file import Record, save, this_simulator
from etdist.record.unordered import unordered_among
from etdist.report.gate.sources import is_accepted_in_source
from etdist.report.stats import Stats
from etdist.report.timing import Timing
from memsys.addresses import place_of
from memsys.storage.store import Extents, Store
from noc.noc import Schedule


@dataclass(eq=False)
class Run:
    instructions: int
    recording: Recording = field(repr=False)
    traces: Parts = field(repr=False)
    seconds_on_host: float = 0
    prints: list[tuple[int, str]] = field(default_factory=list, repr=False)
    changes: list[Extents] = field(default_factory=list, repr=False)
    warnings: list[KernelWarning] = field(default_factory=list, repr=False)
    found: list[Race] = field(default_factory=list, repr=False)
    # Gives the other races, while launches that shared the chip with it have yet to be checked.
    find_races: Callable[[], list[Race]] | None = field(default=None, repr=False)
    timing: Timing | None = field(default=None, repr=False)
    stats: Stats | None = field(default=None, repr=False)
    # A report is made of replays, which need the driver. So etdist.views supplies this.
    save_report: ClassVar[Callable[..., object]]

    @property
    def races(self) -> list[Race]:
        """Empty unless the launch was checked. Those that the source accepts are left out."""
        return [race for race in self.findings if not is_accepted_in_source(race)]

    @property
    def findings(self) -> list[Race]:
        """`races`, and those that the source accepts."""
        return self.found + self.find_races() if self.find_races else self.found

    @property
    def job(self) -> Job:
        return self.recording.job

    @property
    def schedule(self) -> Schedule:
        return self.recording.schedule

    @property
    def cycles(self) -> int:
        """How long the chip would take, the launch's overhead included."""
        return self._timed().cycles

    @property
    def seconds(self) -> float:
        return self._timed().seconds

    @property
    def breakdown(self) -> dict[str, int]:
        """`cycles`, by cause."""
        return self._timed().breakdown

    def _timed(self) -> Timing:
        if not self.timing:
            raise InputError("this run was not timed; launch it with timing=True")
        return self.timing

    def record(self) -> Record:
        recording = self.recording.with_jobs(watch=None, is_counted=False)
        unordered = unordered_among((recording.number, race) for race in self.found)
        return Record(recording, this_simulator(), unordered=unordered)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the record, for `etdist replay`."""
        save(self.record(), Path(path))

    def report(
        self, path: str | os.PathLike[str], against: "Run | str | os.PathLike[str] | None" = None
    ) -> None:
        """Write an HTML page on what bounds it. `against` is an earlier run, or its record."""
        Run.save_report(self, path, against)

    def download(self, buffer: MemoryRegion | int, dtype: DTypeLike = np.uint8) -> NDArray[Any]:
        """A buffer as this run left it. A number counts the launch's buffers, from 0."""
        address, nbytes = self.job.span_of(buffer)
        return view_as(self.new_store().read(place_of(address), nbytes), dtype)

    def new_store(self) -> Store:
        """Memory as this run left it."""
        store = self.recording.new_store()
        for extents in self.changes:
            store.adopt(extents)
        return store
