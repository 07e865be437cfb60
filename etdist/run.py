"""The outcome of a launch."""

from dataclasses import dataclass, field

from etdist.job import Job
from noc.noc import Schedule


@dataclass
class Run:
    instructions: int
    prints: list[tuple[int, str]] = field(repr=False)
    seconds_on_host: float
    schedule: Schedule
    job: Job = field(repr=False)
