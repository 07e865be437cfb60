"""The shires as Ray actors, on this machine or on a cluster."""

from etdist.engines import ray_session

ray_session.import_ray()

from etdist.engines.cluster.engine import RayEngine  # noqa: E402

__all__ = ["RayEngine"]
