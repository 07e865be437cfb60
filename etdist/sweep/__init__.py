"""Times a kernel over shire masks and parameters, and checks that its answer stays the same."""

from etdist.api.calls import Output, Scratch
from etdist.api.cases import Case
from etdist.sweep.points import Point
from etdist.sweep.results import Sweep
from etdist.sweep.search import sweep

__all__ = ["Case", "Output", "Point", "Scratch", "Sweep", "sweep"]
