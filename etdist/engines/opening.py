"""Opens an engine by its name. Ray is imported only if it is wanted."""

from etdist.engines import runtime
from etdist.engines.base import Engine
from etdist.engines.local import LocalEngine
from etdist.errors import InputError
from noc.config import Config
from shires.translate.program import Optimise


def open_engine(
    name: str, config: Config, address: str | None, optimise: Optimise, threads: int | None
) -> Engine:
    runtime.load()
    if name == "ray":
        from etdist.engines.cluster import RayEngine

        return RayEngine(config, optimise, address)
    if name != "local":
        raise InputError(f"the engine is 'local' or 'ray', not {name!r}")
    if address is not None:
        raise InputError("an address is for the 'ray' engine")
    return LocalEngine(config, optimise, threads)
