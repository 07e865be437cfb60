"""The table of `etdist bench --engine ray` that compares it with the `local` engine."""

from collections.abc import Iterable
from itertools import chain
from typing import Any

from etdist.api.device import Device
from etdist.bench.engines import CORES, Comparison, compare, compare_launches
from etdist.cli.terminal import show

_ROW = "{:<10} {:<7} {:>11} {:>11} {:>7}" + " {:>12}" * len(CORES)


def compare_engines(
    names: Iterable[str], scale: float, repeat: int, ray: Device, *, is_shown: bool
) -> list[dict[str, Any]]:
    rows = []
    if is_shown:
        projections = (f"on {cores} cores" for cores in CORES)
        show(_ROW.format("workload", "order", "local", "ray", "cost", *projections))
    with Device(ray.config) as local:
        workloads = (compare(name, scale, repeat, local, ray) for name in names)
        for each in chain(chain.from_iterable(workloads), compare_launches(repeat, local, ray)):
            rows.append(each._asdict() | {"cost": each.cost})
            if is_shown:
                show(_row(each))
    if is_shown:
        show(f"The last {len(CORES)} columns are speed-ups on Ray: projected, not measured.")
    return rows


def _row(each: Comparison) -> str:
    order = "free" if each.seed is None else "seeded"
    times = (f"{seconds * 1e3:.1f} ms" for seconds in (each.local_seconds, each.ray_seconds))
    speed_ups = (f"{each.projected[cores]:.1f}x" if each.projected else "-" for cores in CORES)
    return _ROW.format(each.name, order, *times, f"{each.cost:.2f}x", *speed_ups)
