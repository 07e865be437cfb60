import dataclasses

import pytest

import configs
import etdist


@pytest.fixture(scope="session")
def chip_with():
    """A fresh chip, with some values of the real one changed."""

    def open_chip(name="small", timing=None, **values):
        return etdist.Device(dataclasses.replace(configs.load(name), timing=timing or {}, **values))

    return open_chip
