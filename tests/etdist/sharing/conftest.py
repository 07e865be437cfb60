import pytest

import etdist
from tests.etdist.sharing.rig import Rig


@pytest.fixture
def rig():
    with etdist.Device("small") as device:
        yield Rig(device)
