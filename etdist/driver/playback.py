"""Runs a recording on an engine, with no host beside it."""

import time
from collections.abc import Iterator

from etdist.driver.launch import Launch
from etdist.driver.options import LaunchOptions
from etdist.driver.session import OnStop, Session
from etdist.engines.base import Engine
from etdist.errors import Divergence
from etdist.jobs.recording import Recording


def play_all(
    recording: Recording,
    engine: Engine,
    options: LaunchOptions,
    on_stop: OnStop = lambda *_: None,
) -> Iterator[Launch]:
    """Each launch as it ends. Of the options, only `timeout` and `progress` count.

    A launch that is stopped early leaves its log, and so is the last.
    """
    stores, began = recording.new_stores(), time.perf_counter()
    session = Session(engine, store := stores[recording.legs[0].card], on_stop)
    for leg in recording.legs:
        if not session.running:
            store = stores[leg.card]
            session = Session(engine, store, on_stop)
        for edit in leg.edits:
            edit.apply(store)
        for launch in session.follow(leg, options):
            launch.replay_began, launch.card = began, leg.card
        try:
            ended = session.finish_leg()
        except BaseException:
            engine.abandon()
            raise
        yield from ended
        if session.has_left_log or any(launch.interruption for launch in ended):
            return
    if session.running:
        raise Divergence("the replay diverges: the schedule ends, but the kernel has not")


def play_until_its_job(
    recording: Recording,
    engine: Engine,
    options: LaunchOptions,
    on_stop: OnStop = lambda *_: None,
) -> Iterator[Launch]:
    """As `play_all`, up to the launch that the recording is about."""
    for launch in play_all(recording, engine, options, on_stop):
        yield launch
        if launch.job is recording.job:
            return


def play(
    recording: Recording,
    engine: Engine,
    options: LaunchOptions,
    on_stop: OnStop = lambda *_: None,
) -> Launch:
    """The launch that the recording is about, unless an earlier one is stopped first."""
    *_, last = play_until_its_job(recording, engine, options, on_stop)
    return last
