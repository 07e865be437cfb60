"""Where the shires sit on the mesh, and the links that a message crosses."""

import itertools
from collections.abc import Sequence

from noc.config.timing import MESH_NODES

NODES = len(MESH_NODES)
FIRST_MEMORY_SHIRE = MESH_NODES.index("m0")

Stop = tuple[int, int]  # x and y
Hop = tuple[Stop, Stop]


class Mesh:
    """The mesh's nodes are the shires 0 to 32, and then the memory shires."""

    def __init__(self, rows: Sequence[str]) -> None:
        found = {name: (x, y) for y, row in enumerate(rows) for x, name in enumerate(row.split())}
        self.stops: dict[str, Stop] = {name: found[name] for name in MESH_NODES}

    def route(self, asker: int, home: int) -> list[Hop]:
        """A request goes along x first. Its reply comes back the same way."""
        (x, y), (last_x, last_y) = self.stops[MESH_NODES[asker]], self.stops[MESH_NODES[home]]
        across = [(each, y) for each in range(x, last_x, 1 if x < last_x else -1)]
        down = [(last_x, each) for each in range(y, last_y, 1 if y < last_y else -1)]
        return list(itertools.pairwise([*across, *down, (last_x, last_y)]))
