from collections import Counter

import pytest

from etdist import configs
from etdist.engines.cluster.placement import place
from noc.mesh import Mesh

MESH = Mesh(configs.load(configs.DEFAULT).timing["mesh"])
POSITIONS = {shire: MESH.stops[str(shire)] for shire in range(32)}


def test_shires_follow_the_free_cpus():
    assert Counter(place(range(32), MESH, {"a": 4, "b": 8, "c": 20}, []).values()) == {
        "a": 4,
        "b": 8,
        "c": 20,
    }


def test_late_shires_even_the_load_out():
    assert place([5, 9], MESH, {"a": 2, "b": 2}, ["a", "a", "a", "b"]) == {5: "b", 9: "b"}


@pytest.mark.parametrize("nodes", [2, 3, 4, 8])
def test_most_mesh_neighbours_share_a_node(nodes):
    where = place(range(32), MESH, dict.fromkeys("abcdefgh"[:nodes], 4), [])
    links = [
        where[one] == where[other]
        for one, (x, y) in POSITIONS.items()
        for other, position in POSITIONS.items()
        if position in ((x + 1, y), (x, y + 1))
    ]
    assert sum(links) > len(links) / 2
