"""Ways to see a run. Each replays it with probes, so the run itself is not slowed or changed."""

from etdist.views.instructions import log
from etdist.views.profiles import Profile, profile
from etdist.views.reports import save_report
from etdist.views.timeline import save_timeline

__all__ = ["Profile", "log", "profile", "save_report", "save_timeline"]
