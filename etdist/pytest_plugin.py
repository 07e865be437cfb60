"""A `device` fixture for kernel authors. Every pytest run imports this, so it imports little.

It uses nothing that pytest 6.2 and pluggy 0.13 lack.
"""

from __future__ import annotations

import pickle
from collections.abc import Generator, Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pytest

from etdist.errors import InputError, KernelError

if TYPE_CHECKING:
    from etdist.api.device import Device
    from etdist.api.program import WatchedProgram
    from etdist.check.race import Race
    from etdist.driver.run import Run

# Each of these names a file, and turns the check on.
_GATE_OPTIONS = {
    "suppressions": "accept the findings that its lines name",
    "baseline": "accept the findings in it",
    "write-baseline": "write the findings there, and fail no test for them",
    "sarif": "write the findings there as SARIF",
}


class _Findings:
    """Those of the whole session. Reports carry them, so they also come from xdist's workers."""

    def __init__(self, config: pytest.Config) -> None:
        from etdist.host.files import check_outputs
        from etdist.report.gate.gate import Gate

        given = (config.getoption(f"--etdist-{name}") for name in _GATE_OPTIONS)
        suppressions, baseline, self.new_baseline, self._sarif = (
            Path(name).absolute() if name else None for name in given
        )
        inputs = [suppressions, baseline if baseline != self.new_baseline else None]
        outputs = [self.new_baseline, self._sarif]
        check_outputs(list(filter(None, outputs)), list(filter(None, inputs)))
        self.gate = Gate(suppressions, baseline)
        self._races: list[Race] = []

    def pytest_runtest_logreport(self, report: Any) -> None:
        if packed := getattr(report, "etdist_findings", ""):
            self._races += pickle.loads(bytes.fromhex(packed))

    def pytest_sessionfinish(self, session: pytest.Session, exitstatus: int) -> None:
        if hasattr(session.config, "workerinput"):
            return
        if self._sarif:
            self.gate.save_sarif(self._races, self._sarif)
        if self.new_baseline and exitstatus in (pytest.ExitCode.OK, pytest.ExitCode.TESTS_FAILED):
            self.gate.save_baseline(self._races, self.new_baseline)


def _findings_of(config: pytest.Config) -> _Findings | None:
    """None unless an option has asked for the check."""
    findings: _Findings | None = config.pluginmanager.get_plugin("etdist-findings")
    return findings


class _Use:
    """A test's use of `device`."""

    def __init__(
        self, program: WatchedProgram, folders: pytest.TempPathFactory, findings: _Findings | None
    ) -> None:
        self.program, self._folders, self._findings = program, folders, findings
        self._shown = 0  # of the program's findings
        self._lines: dict[int, str] = {}

    def fail_on_findings(self) -> None:
        if self._findings and not self._findings.new_baseline and (findings := self.new_findings()):
            pytest.fail(findings, pytrace=False)

    def new_findings(self) -> str:
        """In full, each with the command that replays the launch that first had it."""
        pairs = list(zip(self.program.races, self.program.first_launches, strict=True))
        fresh, self._shown = pairs[self._shown :], len(pairs)
        if self._findings:
            new = self._findings.gate.new(race for race, _ in pairs)
            fresh = [(race, number) for race, number in fresh if race in new]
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
    for name, effect in _GATE_OPTIONS.items():
        group.addoption(f"--etdist-{name}", metavar="FILE", help=f"check, and {effect}")
    group.addoption(
        "--etdist-config",
        default="et-soc1",
        metavar="CHIP",
        help="the chip of `device`: et-soc1 (the default), small, tiny, or a TOML file",
    )


def pytest_configure(config: pytest.Config) -> None:
    if config.getoption("etdist_seeds") < 0:
        raise pytest.UsageError("--etdist-seeds must be 0 or more")
    if any(config.getoption(f"--etdist-{name}") for name in ("check", *_GATE_OPTIONS)):
        try:
            config.pluginmanager.register(_Findings(config), "etdist-findings")
        except InputError as error:
            raise pytest.UsageError(str(error)) from None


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
    findings = _findings_of(request.config)
    # The Device closes first, so that the watch does not wait for what the test left running.
    with opened.watch(check=bool(findings), seed=etdist_seed) as program, opened:
        use = _uses[request.node] = _Use(program, tmp_path_factory, findings)
        yield opened
    use.fail_on_findings()


@pytest.hookimpl(trylast=True)
def pytest_runtest_call(item: pytest.Item) -> None:
    """This comes after a test that has passed."""
    if item in _uses:
        _uses[item].fail_on_findings()


@pytest.hookimpl(hookwrapper=True)
def pytest_runtest_makereport(
    item: pytest.Item, call: pytest.CallInfo[None]
) -> Generator[None, Any, None]:
    outcome = yield
    use = _uses.pop(item, None) if call.when == "teardown" else _uses.get(item)
    report = outcome.get_result()
    if use and call.when == "teardown" and _findings_of(item.config):
        report.etdist_findings = pickle.dumps(use.program.findings).hex()
    if not use or not report.failed:
        return
    error, parts = call.excinfo and call.excinfo.value, [use.new_findings()]
    if isinstance(error, KernelError):
        parts.append(use.keep(error.run))
    elif use.program.runs:
        parts.append(use.line_for([*use.program.first_launches, len(use.program.runs) - 1][0]))
    if text := "\n\n".join(filter(None, parts)):
        report.sections.append(("etdist", text))
