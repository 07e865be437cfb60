"""The shires as Ray actors, on this machine or on a cluster."""

from etdist.engines.cluster.engine import RayEngine

__all__ = ["RayEngine"]
