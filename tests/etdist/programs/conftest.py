from functools import cache
from pathlib import Path

import numpy as np
import pytest

import etdist

KERNELS = Path(__file__).with_name("kernels.c")


class Rig:
    def __init__(self, device):
        self.device, self.words = device, device.upload(np.zeros(128, np.uint32), name="words")
        self.kernel = cache(lambda name: device.load(KERNELS, [f"-DKERNEL={name}"]))

    def launch(self, name, value=1, words=None, on=None, shires=1, **options):
        args = [words or self.words, value]
        return (on or self.device).launch(self.kernel(name), args, shires, **options)


@pytest.fixture
def rig(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with etdist.Device("tiny") as device:
        yield Rig(device)


@pytest.fixture
def few_launches(monkeypatch):
    """A program is long after five."""
    for module in "recorder", "runs":
        monkeypatch.setattr(f"etdist.api.{module}.MOST_LAUNCHES", 5)
