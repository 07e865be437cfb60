"""What carries the shires: threads in this process, or Ray actors."""

from __future__ import annotations

from typing import TYPE_CHECKING

from etdist.errors import InputError

if TYPE_CHECKING:
    from etdist.engines.base import Engine
    from noc.config import Config
    from shires.translate.program import Optimise


def open_engine(
    name: str, config: Config, address: str | None, optimise: Optimise, threads: int | None
) -> Engine:
    if name == "ray":
        from etdist.engines.cluster import RayEngine

        return RayEngine(config, optimise, address)
    if name != "local":
        raise InputError(f"the engine is 'local' or 'ray', not {name!r}")
    if address is not None:
        raise InputError("an address is for the 'ray' engine")
    from etdist.engines.local import LocalEngine

    return LocalEngine(config, optimise, threads)
