"""One point of a sweep, and its names."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from etdist.report.timing import Timing

Value = int | float | str
Parameters = dict[str, Value]

COLUMNS = (
    *("shires", "mask", "cycles", "seconds", "speedup", "gflops", "gbps", "mesh_bytes"),
    *("compared_with", "failure", "breakdown"),
)


@dataclass(frozen=True)
class Point:
    parameters: Parameters
    mask: int
    timing: Timing | None  # a point has a timing or a failure, never both
    failure: str | None
    compared_with: str | None
    flop: float | None
    nbytes: int  # of all its buffers
    speedup: float | None = None  # over the fewest shires that work, with these parameters

    @property
    def shires(self) -> int:
        return self.mask.bit_count()

    @property
    def gflops(self) -> float | None:
        return self.flop / self.timing.seconds / 1e9 if self.timing and self.flop else None

    @property
    def gbps(self) -> float | None:
        return self.nbytes / self.timing.seconds / 1e9 if self.timing else None

    def as_dict(self) -> dict[str, Any]:
        timing = self.timing
        return {
            **self.parameters,
            "shires": self.shires,
            "mask": hex(self.mask),
            "cycles": timing and timing.cycles,
            "seconds": timing and timing.seconds,
            "speedup": self.speedup,
            "gflops": self.gflops,
            "gbps": self.gbps,
            "mesh_bytes": timing and sum(timing.links.values()),
            "compared_with": self.compared_with,
            "failure": self.failure,
            "breakdown": timing and timing.breakdown,
        }


def best_of(points: Sequence[Point]) -> Point | None:
    """Return the point with the greatest throughput, which for equal work is the fastest."""
    has_flop = all(point.flop for point in points)

    def speed(point: Point) -> tuple[float, float]:
        assert point.timing
        return (point.gflops if has_flop else point.gbps) or 0, -point.timing.seconds

    return max((point for point in points if point.timing), key=speed, default=None)


def name_mask(mask: int) -> str:
    count = mask.bit_count()
    return f"mask {mask:#x}" if mask & (mask + 1) else f"{count} shire{'s' * (count > 1)}"


def name_parameters(parameters: Parameters) -> str:
    return ", ".join(f"{name}={value}" for name, value in parameters.items())


def name_place(parameters: Parameters, mask: int) -> str:
    return ", ".join(filter(None, [name_parameters(parameters), name_mask(mask)]))
