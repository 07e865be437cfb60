"""A chip's timing parameters, in the form that compiled code reads. Times are in instants."""

import functools
from typing import Annotated, Any

import numpy as np
from numpy.typing import NDArray

from memsys.addresses import LINE
from noc.config import Config
from noc.config.timing import MESH_SIDE
from noc.mesh import NODES, Hop, Mesh
from noc.native.routines import inlined
from noc.native.structs import LAYOUTS, Bytes, Counts, Struct, pointer_to, size_of

CYCLE = 64  # instants
NEVER = 1 << 60
# The floor of a shire whose harts have ended. It holds nobody back, but is still told of the rest.
ENDED = NEVER - 1
LINKS = 4 * MESH_SIDE * MESH_SIDE
OUT, BACK = 0, 1


class Costs(Struct):
    """A field is the config's key of that name, less its unit. A rate becomes a time per line."""

    system_call: int
    fetch_port: int
    fetch: int
    fetch_turn: int
    float: int
    l1: int
    second_pass: int
    misses_in_flight: int
    l2: int
    l1_fill: int
    miss_handler: int
    second_hart: int
    bypass: int
    atomic: int
    ram: int
    bank: int
    bank_write: int
    bank_merge: int
    bank_atomic: int
    sub_bank: int
    sub_bank_miss: int
    read_buffer_lines: int
    read_buffer_saves: int
    bank_far_lines: int
    far_line_share: int  # 65536 over `bank_far_lines`, since division is slow
    far_write: int
    cache_op: int
    writes_in_flight: int
    hop: int
    link: int
    remote_scratchpad: int
    l3: int
    home_read: int
    home_write: int
    home_atomic: int
    home_bank_atomic: int
    atomic_reply: int
    home_miss_lines: int
    jam_percent: int
    starved: int
    dram: int
    dram_open_row_saves: int
    dram_row_conflict: int
    dram_row_cycle: int
    dram_refresh_period: int
    dram_refresh: int
    dram_line: int
    dram_turn: int
    tensor_lines_in_flight: int
    tensor_start: int
    tensor_trip: int
    tensor_b_in_scratchpad: int
    tensor_int8_b_line: int
    tensor_store: int
    store_port: int
    tensor_transpose: int
    tensor_interleave: int
    credit: int
    remote_credit: int
    barrier: int
    tree_transfer: int
    tree_register: int
    transfer: int
    register: int
    crossbar: int
    remote_transfer: int
    register_port: int
    register_link: int
    hops: Annotated[Bytes, NODES * NODES]
    routes: Annotated[Counts, NODES * NODES * 2]  # by asker, home and direction


CONTROLLERS = 16
DRAM_BANKS = 8 * CONTROLLERS


def in_instants(config: Config) -> dict[str, int]:
    timing, values = config.timing, {}
    per_ns = CYCLE * config.mhz / 1000
    for key, value in timing.items():
        name, _, unit = key.rpartition("_")
        if unit in ("cycles", "ns"):
            values[name] = round(value * (CYCLE if unit == "cycles" else per_ns))
        elif isinstance(value, int):
            values[key] = value
    values["link"] = round(LINE / timing["link_gbps"] * per_ns)
    values["register_link"] = round(LINE / 2 / timing["register_link_gbps"] * per_ns)
    values["far_line_share"] = (1 << 16) // max(1, timing["bank_far_lines"])
    values["dram_line"] = round(CONTROLLERS * LINE / timing["dram_gbps"] * per_ns)
    return values


def _pack(route: list[Hop]) -> int:
    """For its leg along x, and then along y: the first link of that lane, and a mask of links."""
    packed = LINKS // 2 << 16
    for (x, y), (next_x, next_y) in route:
        leg, lane, position = (0, y, x) if y == next_y else (1, x, y)
        is_backward = next_x + next_y < x + y
        first = ((2 * leg + is_backward) * MESH_SIDE + lane) * MESH_SIDE
        packed |= (first | 1 << 8 + position) << 16 * leg
    return packed


@functools.lru_cache(maxsize=16)
def costs_of(config: Config) -> NDArray[Any]:
    """The memory of a `Costs`."""
    memory = np.zeros(size_of(Costs), np.uint8)
    costs, values = Costs(pointer_to(memory)), in_instants(config)
    for name, field in LAYOUTS[Costs].items():
        if not field.is_inline:
            setattr(costs, name, values[name])
    mesh = Mesh(config.timing["mesh"])
    for pair in range(NODES * NODES):
        route = mesh.route(*divmod(pair, NODES))
        costs.hops[pair] = len(route)
        costs.routes[2 * pair + OUT] = _pack(route)
        costs.routes[2 * pair + BACK] = _pack([(end, start) for start, end in route])
    return memory


@inlined
def over_mesh(costs: Costs, one: int, other: int) -> int:
    """There and back."""
    return costs.hops[one * NODES + other] * costs.hop
