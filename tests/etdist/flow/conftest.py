import functools
import re
from pathlib import Path

import numpy as np
import pytest

from etdist.api.calls import Output, call

SCENARIOS = {
    name: (source, number)
    for source in Path(__file__).parent.glob("*.cpp")
    for number, name in enumerate(re.findall(r"^SCENARIO\((\w+)\)", source.read_text(), re.M))
}


@pytest.fixture(scope="session")
def play(device):
    """Runs a scenario on seven tiles of counting floats, and insists that it has no race."""
    tiles = np.arange(16 * 16 * 7, dtype=np.float32)
    load = functools.cache(lambda on, source: on.load(source))

    def play(scenario, *numbers, seed=None, on=device, shires=0b1101):
        source, number = SCENARIOS[scenario]
        fields = map(np.uint32, [number, *numbers, *[0] * (9 - len(numbers))])
        arguments = [Output(tiles.shape, np.uint32), tiles, *fields]
        options = {"shires": shires, "seed": seed, "check": True, "timeout": 20}
        run, [out] = call(on, load(on, source), arguments, **options)
        assert not run.races, str(run.races[0])
        return out, [text for _, text in run.prints]

    return play
