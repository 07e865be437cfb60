"""Takes a checked launch from its census to its findings."""

from dataclasses import replace

from etdist.check.census import find_suspects
from etdist.check.polls import find_polls
from etdist.check.wording import describe
from etdist.driver.launch import Launch
from etdist.driver.options import LaunchOptions
from etdist.driver.playback import play
from etdist.engines.base import Engine
from etdist.jobs.job import Job
from etdist.jobs.regions import Regions
from etdist.report.lapses import with_findings
from shires.shire import Watch


def with_census(job: Job) -> Job:
    return replace(job, watch=Watch([poll.pc for poll in find_polls(job.kernel.code)]))


def find_races(launch: Launch, engine: Engine) -> None:
    """If the census shows suspect lines, the run is played again with those watched."""
    run = launch.run
    if not run or not launch.job.watch or launch.interruption:
        return
    regions, findings = Regions(run.job), launch.observed
    suspects = find_suspects(launch.censuses, regions, run.recording.memory)
    if len(suspects) or findings:
        watched = run.recording.with_jobs(watch=Watch([], suspects), is_counted=False)
        second = play(watched, engine, LaunchOptions(progress=launch.options.progress))
        if second.interruption:
            raise second.interruption
        findings = second.observed
    run.races, run.warnings = with_findings(describe(run.job, regions, findings), run.warnings)
    run.seconds_on_host = launch.seconds
