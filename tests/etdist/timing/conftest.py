import pytest

import etdist
from etdist import configs


@pytest.fixture(scope="session")
def chip_with():
    """A fresh chip, with some values of the real one changed."""

    def open_chip(name="small", timing=None, **values):
        return etdist.Device(
            configs.from_dict(configs.load(name).as_dict() | {"timing": timing or {}} | values)
        )

    return open_chip
