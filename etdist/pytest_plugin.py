"""A `device` fixture for kernel authors. Every pytest run imports this, so it imports little.

It uses nothing that pytest 6.2 and pluggy 0.13 lack.
"""

from __future__ import annotations

from collections.abc import Generator, Iterator
from typing import TYPE_CHECKING, Any

import pytest

from etdist.errors import KernelError

if TYPE_CHECKING:
    from etdist.api.device import Device
    from etdist.api.program import WatchedProgram

_in_use: dict[pytest.Item, tuple[WatchedProgram, pytest.TempPathFactory]] = {}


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
    with opened, opened.watch(seed=etdist_seed) as program:
        _in_use[request.node] = program, tmp_path_factory
        yield opened


@pytest.hookimpl(hookwrapper=True)
def pytest_runtest_makereport(
    item: pytest.Item, call: pytest.CallInfo[None]
) -> Generator[None, Any, None]:
    outcome = yield
    in_use = _in_use.pop(item, None) if call.when == "teardown" else _in_use.get(item)
    if in_use and (report := outcome.get_result()).failed:
        from etdist.cli.replay import keep_record

        used, folders = in_use
        error = call.excinfo and call.excinfo.value
        if run := error.run if isinstance(error, KernelError) else next(reversed(used.runs), None):
            line = keep_record(run, folders.mktemp("etdist") / "launch.etrun")
            report.sections.append(("etdist", line))
