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
