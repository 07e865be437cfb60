"""A `device` fixture for kernel authors. Every pytest run imports this, so it imports little.

It uses nothing that pytest 6.2 and pluggy 0.13 lack.
"""

from __future__ import annotations

from collections.abc import Generator, Iterator
from typing import TYPE_CHECKING, Any

import pytest

from etdist.errors import InputError, KernelError

if TYPE_CHECKING:
    from etdist.api.device import Device
    from etdist.api.program import WatchedProgram
    from etdist.driver.run import Run


class _Use:
    """A test's use of `device`."""

    def __init__(self, program: WatchedProgram, folders: pytest.TempPathFactory) -> None:
        self.program, self._folders = program, folders
        self._shown = 0  # of the program's findings
        self._lines: dict[int, str] = {}

    def fail_on_findings(self) -> None:
        if findings := self.new_findings():
            pytest.fail(findings, pytrace=False)

    def new_findings(self) -> str:
        """In full, each with the command that replays the launch that first had it."""
        pairs = list(zip(self.program.races, self.program.first_launches, strict=True))
        fresh, self._shown = pairs[self._shown :], len(pairs)
        for race, number in fresh:
            race.replay = self.line_for(number).removeprefix("replay: ")
        return "\n\n".join(str(race) for race, _ in fresh)

    def line_for(self, number: int) -> str:
        """How to replay that launch."""
        if number not in self._lines:
            try:
                self._lines[number] = self.keep(self.program.runs.whole(number))
            except InputError as error:
                self._lines[number] = f"no record was saved: {error}"
        return self._lines[number]

    def keep(self, run: Run) -> str:
        from etdist.cli.replay import keep_record

        return keep_record(run, self._folders.mktemp("etdist") / "launch.etrun")


_uses: dict[pytest.Item, _Use] = {}


def pytest_addoption(parser: pytest.Parser) -> None:
    group = parser.getgroup("etdist")
    group.addoption(
        "--etdist-seeds",
        type=int,
        default=0,
        metavar="N",
        help="run each test that uses `device` under the seeds 0 to N - 1",
    )
    group.addoption(
        "--etdist-check",
        action="store_true",
        help="check every launch of `device` for races; a finding fails the test",
    )
    group.addoption(
        "--etdist-config",
        default="et-soc1",
        metavar="CHIP",
        help="the chip of `device`: et-soc1 (the default), small, tiny, or a TOML file",
    )


def pytest_configure(config: pytest.Config) -> None:
    if config.getoption("etdist_seeds") < 0:
        raise pytest.UsageError("--etdist-seeds must be 0 or more")


def pytest_generate_tests(metafunc: pytest.Metafunc) -> None:
    seeds = metafunc.config.getoption("etdist_seeds")
    if seeds and "etdist_seed" in metafunc.fixturenames:
        metafunc.parametrize("etdist_seed", range(seeds), ids="seed{}".format)


@pytest.fixture
def etdist_seed() -> int | None:
    """The seed that `device` gives to launches without one."""
    return None


@pytest.fixture
def device(
    request: pytest.FixtureRequest,
    etdist_seed: int | None,
    tmp_path_factory: pytest.TempPathFactory,
) -> Iterator[Device]:
    """A fresh etdist.Device. If the test fails, its report says how to replay the launch."""
    from etdist.api.device import Device

    opened = Device(request.config.getoption("etdist_config"))
    check = request.config.getoption("etdist_check")
    # The Device closes first, so that the watch does not wait for what the test left running.
    with opened.watch(check=check, seed=etdist_seed) as program, opened:
        use = _uses[request.node] = _Use(program, tmp_path_factory)
        yield opened
    if check:
        use.fail_on_findings()


@pytest.hookimpl(trylast=True)
def pytest_runtest_call(item: pytest.Item) -> None:
    """This comes after a test that has passed."""
    if item in _uses and item.config.getoption("etdist_check"):
        _uses[item].fail_on_findings()


@pytest.hookimpl(hookwrapper=True)
def pytest_runtest_makereport(
    item: pytest.Item, call: pytest.CallInfo[None]
) -> Generator[None, Any, None]:
    outcome = yield
    use = _uses.pop(item, None) if call.when == "teardown" else _uses.get(item)
    if not use or not (report := outcome.get_result()).failed:
        return
    error, parts = call.excinfo and call.excinfo.value, [use.new_findings()]
    if isinstance(error, KernelError):
        parts.append(use.keep(error.run))
    elif use.program.runs:
        parts.append(use.line_for([*use.program.first_launches, len(use.program.runs) - 1][0]))
    if text := "\n\n".join(filter(None, parts)):
        report.sections.append(("etdist", text))
