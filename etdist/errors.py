"""The errors that etdist raises on purpose."""

from __future__ import annotations


class Error(Exception):
    """The base of every etdist error. The Device stays usable after one."""


class InputError(Error):
    """A file, argument or setting cannot be used."""


class ClusterError(Error):
    """Ray cannot be started or joined, or has lost an actor or a node for good."""
