"""The demos. Each yields lines of commentary, and raises WrongResult if an answer is wrong."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

from etdist.api.calls import call
from etdist.api.cases import Case, WrongResult
from etdist.examples import problems
from etdist.examples.problem import KERNELS
from etdist.examples.problems import HARTS_PER_SHIRE

if TYPE_CHECKING:
    from etdist.api.device import Device
    from etdist.driver.run import Run


@dataclass(frozen=True)
class DemoLauncher:
    """Launches the demos with the options of the command line, and keeps the runs with races."""

    device: Device
    mask: int | None = None
    seed: int | None = None
    check: bool = False
    timing: bool = False
    stats: bool = False
    racy_runs: list[Run] = field(default_factory=list)

    @property
    def shires(self) -> list[int]:
        if self.mask is None:
            return list(range(self.device.config.shires))
        return [shire for shire in range(self.mask.bit_length()) if self.mask >> shire & 1]

    @property
    def harts(self) -> int:
        return len(self.shires) * HARTS_PER_SHIRE

    @property
    def options(self) -> dict[str, Any]:
        return {
            "shires": self.mask,
            "seed": self.seed,
            "check": self.check,
            "timing": self.timing,
            "stats": self.stats,
        }

    def note(self, run: Run) -> None:
        if run.races:
            self.racy_runs.append(run)

    def solve(self, problem: Case) -> str:
        run = problem.solve(self.device, **self.options).run
        self.note(run)
        outcome = f"{problem.title}: matches NumPy ({run.instructions:,} instructions)"
        return _with_stats(f"{outcome}\n    {run.timing}" if run.timing else outcome, run)


def _with_stats(line: str, run: Run) -> str:
    return f"{line}\n{run.stats}" if run.stats else line


def hello(launcher: DemoLauncher) -> Iterator[str]:
    """Every hart prints a line."""
    run = launcher.device.launch(launcher.device.load(KERNELS / "hello.c"), **launcher.options)
    launcher.note(run)
    greetings = [(hart, text.rstrip("\n")) for hart, text in sorted(run.prints)]
    expected = [
        (hart, f"Hello from hart {hart} in shire {shire}")
        for shire in launcher.shires
        for hart in range(shire * HARTS_PER_SHIRE, (shire + 1) * HARTS_PER_SHIRE)
    ]
    if greetings != expected:
        raise WrongResult(f"hello: expected one greeting from each of {launcher.harts} harts")
    yield from (greetings[0][1], greetings[1][1], "...", greetings[-1][1])
    yield _with_stats(f"all {launcher.harts} harts answered", run)


def vecadd(launcher: DemoLauncher) -> Iterator[str]:
    """Add two vectors, with scalar and then with packed instructions."""
    yield launcher.solve(problems.vecadd(1_000_000))
    yield launcher.solve(problems.vecadd(1_000_000, packed=True))


def matmul(launcher: DemoLauncher) -> Iterator[str]:
    """Multiply fp32 matrices on the tensor units."""
    yield launcher.solve(problems.tensor_matmul(512))


def reduce(launcher: DemoLauncher) -> Iterator[str]:
    """Sum an array, with one padded total per hart."""
    yield launcher.solve(problems.reduce(1_000_000, launcher.harts))


def race(launcher: DemoLauncher) -> Iterator[str]:
    """False sharing loses writes, and padding cures it."""
    shared = problems.race(launcher.harts, padded=False)
    kernel = shared.load(launcher.device)
    run, [words] = call(launcher.device, kernel, shared.arguments, **launcher.options)
    launcher.note(run)
    lost = words == 0
    assert shared.expected
    shared.check(words + lost * shared.expected[0])
    if not lost.any():
        raise WrongResult(f"{shared.title}: no write was lost, as if the caches were coherent")
    yield f"{shared.title}: {lost.sum()} of {launcher.harts} writes lost"
    yield "each L1 wrote back its whole copy of a shared 64-byte line, and the last one won"
    yield launcher.solve(problems.race(launcher.harts, padded=True))


def gemm(launcher: DemoLauncher) -> Iterator[str]:
    """C = alpha A B + beta C on the tensor units, with ragged edges."""
    yield launcher.solve(problems.gemm(500, 510, 250, len(launcher.shires)))


def attention(launcher: DemoLauncher) -> Iterator[str]:
    """FlashAttention in fp16, with the keys split between minions."""
    yield launcher.solve(problems.attention(heads=32, queries=1, keys=1001, splits=32))
    yield launcher.solve(problems.attention(heads=8, queries=60, keys=200, splits=4))


DEMOS: dict[str, Callable[[DemoLauncher], Iterator[str]]] = {
    demo.__name__: demo for demo in (hello, vecadd, matmul, reduce, race, gemm, attention)
}
