import numpy as np
import pytest

import etdist
from etdist import ops
from tests.etdist.ops.drawing import SEEDS, Drawer


@pytest.fixture(scope="session")
def machine():
    with etdist.Machine(3, "tiny") as opened:
        yield opened


@pytest.fixture(params=range(SEEDS), ids="seed{}".format)
def draw(request, device):
    """Random operands, for a test that runs on a random mask and must be clean when checked."""
    rng = np.random.default_rng([request.param, *request.node.originalname.encode()])
    seed = request.param or None
    with device.watch(check=True, seed=seed) as program, ops.on_shires(int(rng.integers(1, 16))):
        yield Drawer(rng, device)
    assert not program.races, program.races[0]
