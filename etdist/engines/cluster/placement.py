"""Which node each shire goes to."""

from collections import Counter
from collections.abc import Iterable, Mapping

from noc.mesh import Mesh, Stop


def place(
    shires: Iterable[int], mesh: Mesh, cpus: Mapping[str, float], placed: Iterable[str]
) -> dict[int, str]:
    """In proportion to `cpus`, counting the nodes of the shires already `placed`."""
    waiting = sorted(shires, key=lambda shire: _along_the_mesh(mesh.stops[str(shire)]))
    load, chosen = Counter(placed), []
    for _ in waiting:
        chosen.append(min(cpus, key=lambda node: (load[node] + 0.5) / cpus[node]))
        load[chosen[-1]] += 1
    return dict(zip(waiting, sorted(chosen), strict=True))


def _along_the_mesh(stop: Stop) -> tuple[int, int, int]:
    """To and fro in bands of two rows, so that any stretch of the way is a compact patch."""
    x, y = stop
    band = (y + 1) // 2  # the first row has only memory shires
    return band, -x if band % 2 else x, y
