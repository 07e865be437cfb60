import pytest

import etdist


@pytest.fixture(scope="session")
def device():
    with etdist.Device("small") as opened:
        yield opened


@pytest.fixture(scope="session")
def chip():
    with etdist.Device() as opened:
        yield opened
