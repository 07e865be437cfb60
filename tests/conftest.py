import signal

import pytest

import etdist

# A shell starts background jobs with Ctrl-C ignored, and some tests press it.
signal.signal(signal.SIGINT, signal.default_int_handler)


@pytest.fixture(scope="session")
def device():
    with etdist.Device("small") as opened:
        yield opened


@pytest.fixture(scope="session")
def chip():
    with etdist.Device() as opened:
        yield opened


@pytest.fixture(scope="module")
def module_folder(tmp_path_factory):
    return tmp_path_factory.mktemp("with space")


@pytest.fixture
def empty_folder(module_folder, monkeypatch):
    """An empty current folder. It is always the same one, so that builds are cached."""
    monkeypatch.chdir(module_folder)
    for path in module_folder.iterdir():
        path.unlink()
