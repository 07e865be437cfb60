"""Visits the points of a sweep, and holds each one's outputs against a reference run's."""

import itertools
import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import nullcontext
from dataclasses import dataclass, field, replace

from etdist import configs
from etdist.api.cases import Case
from etdist.api.device import Device
from etdist.driver.run import Run
from etdist.engines.ray_session import session
from etdist.errors import InputError
from etdist.host.values import check_seconds
from etdist.hunt.shrink import LEAST_PATIENCE, PATIENCE
from etdist.sweep.grid import Grid, list_masks, list_parameters
from etdist.sweep.points import Parameters, Point, name_mask, name_parameters
from etdist.sweep.pool import Pool
from etdist.sweep.results import Sweep
from etdist.sweep.trials import SweepOutcome, SweepTrial

BATCH_BYTES = 1 << 29  # of buffers held at once


def sweep(
    make: Callable[..., Case],
    parameters: Grid | Iterable[Grid] | None = None,
    shires: Iterable[int] | None = None,
    masks: Iterable[int] | None = None,
    *,
    config: str | os.PathLike[str] | configs.Config = configs.DEFAULT,
    engine: str = "local",
    address: str | None = None,
    cores: int | None = None,
    reference: int | None = None,
    compare: bool = True,
    max_instructions: int | None = None,
    timeout: float | None = None,
    progress: Callable[[str], object] | None = None,
) -> Sweep:
    """Time `make(shires, **values)` for each combination of `parameters`, under each mask.

    `shires` has counts, by default 1, 2, 4 and so on. Outputs must agree with the case's expected
    ones, or else with those under the mask `reference`, by default the whole chip.
    """
    if not callable(make):
        raise InputError("the first argument must be a function that returns a Case")
    check_seconds("timeout", timeout)
    is_on_ray = engine == "ray"
    # Checks the settings, and compiles the simulator once for all the workers.
    with Device(config, *() if is_on_ray else (engine, address), threads=cores) as device:
        chip = device.config
    shown = list_masks(chip, shires, masks)
    [reference] = list_masks(
        chip, None, [(1 << chip.shires) - 1 if reference is None else reference]
    )
    groups = [_Group(row) for row in list_parameters({} if parameters is None else parameters)]
    done = itertools.count(1)

    def tell() -> None:
        if progress:
            runs = len(groups) * len(search.masks)
            progress(f"{next(done):,} of {runs:,} runs, {pool.recalled:,} done earlier")

    pool = Pool(engine, address, cores, timeout, tell)
    search = _Search(make, chip, pool, max_instructions, compare, shown[::-1])
    first = search.case(groups[0], shown[-1])
    if compare and first.shapes and first.expected is None:
        search.masks = list(dict.fromkeys([reference, *search.masks]))
    with session(address) if is_on_ray else nullcontext():
        search.visit(groups)
    points = [point for group in groups for point in group.rated(shown)]
    return Sweep(points, pool.recalled, search.run_again)


@dataclass
class _Group:
    """The points that share their parameters."""

    parameters: Parameters
    points: dict[int, Point] = field(default_factory=dict)  # by mask
    reference: tuple[int, SweepOutcome] | None = (
        None  # the first mask under which the kernel worked
    )

    def rated(self, masks: Sequence[int]) -> list[Point]:
        points = [self.points[mask] for mask in masks]
        base = next((point.timing.seconds for point in points if point.timing), 0)
        return [replace(p, speedup=base / p.timing.seconds) if p.timing else p for p in points]


_Step = tuple[_Group, int, Case]


@dataclass
class _Search:
    make: Callable[..., Case]
    config: configs.Config
    pool: Pool
    max_instructions: int | None
    compares: bool
    masks: list[int]  # in the order in which they are tried as the reference

    def visit(self, groups: Sequence[_Group]) -> None:
        for batch in self._batches((group, self.masks[0]) for group in groups):
            self._run(batch)
            begun = [group for group, _, _ in batch]
            for mask in self.masks[1:]:
                self._run_all((group, mask) for group in begun if not group.reference)
            self._run_all((g, mask) for g in begun for mask in self.masks if mask not in g.points)
            for group in begun:
                group.reference = None  # frees its outputs

    def case(self, group: _Group, mask: int) -> Case:
        try:
            case = self.make(mask.bit_count(), **group.parameters)
        except InputError as error:
            where = name_parameters(group.parameters)
            raise InputError(f"with {where}: {error}" if where else str(error)) from None
        if not isinstance(case, Case):
            raise InputError(f"the function must return a Case, not {type(case).__name__}")
        return case

    def run_again(self, point: Point) -> Run:
        """The journal keeps no runs."""
        group = _Group(point.parameters)
        run: Run = self._trial(group, point.mask, self.case(group, point.mask)).run(None).run
        return run

    def _batches(self, places: Iterable[tuple[_Group, int]]) -> Iterator[list[_Step]]:
        batch, nbytes = [], 0
        for group, mask in places:
            case = self.case(group, mask)
            batch.append((group, mask, case))
            if (nbytes := nbytes + case.nbytes) > BATCH_BYTES:
                yield batch
                batch, nbytes = [], 0
        yield batch

    def _run_all(self, places: Iterable[tuple[_Group, int]]) -> None:
        for batch in self._batches(places):
            self._run(batch)

    def _run(self, batch: Sequence[_Step]) -> None:
        outcomes = self.pool.outcomes([self._trial(*step) for step in batch])
        for (group, mask, case), outcome in zip(batch, outcomes, strict=True):
            standard = self._standard(group, case)
            failure = outcome.error
            if outcome.difference:
                failure = f"wrong, against {standard}: {outcome.difference}"
            if outcome.timing and not group.reference:
                group.reference = mask, outcome
            group.points[mask] = Point(
                group.parameters, mask, outcome.timing, failure, standard, case.flop, case.nbytes
            )

    def _standard(self, group: _Group, case: Case) -> str | None:
        if not self.compares or not case.shapes:
            return None
        if case.expected is not None:
            return "the expected answer"
        return name_mask(group.reference[0]) if group.reference else None

    def _trial(self, group: _Group, mask: int, case: Case) -> SweepTrial:
        expected, limit = case.expected if self.compares else None, self.max_instructions
        needs_reference = self.compares and expected is None
        if group.reference:
            outcome = group.reference[1]
            # Harts that wait for a missing shire may count while they spin, and so never sleep.
            limit = limit or PATIENCE * outcome.instructions + LEAST_PATIENCE
            if needs_reference:
                expected = outcome.outputs
                if case.shapes != [output.shape for output in expected]:
                    raise InputError(
                        "the outputs change shape with the mask, so they cannot be compared; "
                        "turn the comparison off (--no-compare, or compare=False)"
                    )
        keeps_outputs = needs_reference and not group.reference and len(self.masks) > 1
        return SweepTrial(
            self.config,
            case.build(),
            case.arguments,
            mask,
            limit,
            expected,
            case.tolerance,
            keeps_outputs,
        )
