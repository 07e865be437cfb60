"""Wherever Ctrl-C lands, it is raised, and the Device goes on."""

import itertools
import signal
import sys

import numpy as np
import pytest

from noc.router import Stop
from tests.etdist.sharing.rig import AWAIT_COUNTING, SET

OURS = ("dispatcher", "queues", "commands", "session", "launch", "local", "loader", "allocator")
FILES = tuple(f"/{name}.py" for name in (*OURS, "threading", "futures/_base", "futures/thread"))


def is_interrupted(act, count):
    """Presses as a function is called or returns, for the `count`th time."""

    def trace(frame, event, _):
        nonlocal count
        code, frame.f_trace_lines = frame.f_code, False
        if not code.co_filename.endswith(FILES) or code.co_name == "<genexpr>":
            return None
        count -= 1
        if not count:
            signal.raise_signal(signal.SIGINT)
        return trace

    sys.settrace(trace)
    try:
        act()
    except KeyboardInterrupt:
        return True
    finally:
        sys.settrace(None)
    assert count > 0, "the press was lost"
    return False


@pytest.mark.parametrize(
    "act",
    [
        lambda rig: rig.launch(0, SET, 1),
        lambda rig: rig.start(0, SET, 1).wait(),
        lambda rig: rig.device.upload(b"data").free(),
    ],
    ids=["launch", "stream", "buffer"],
)
def test_ctrl_c_at_any_call_leaves_the_device_usable(rig, act):
    act(rig)
    for count in itertools.count(1):
        if not is_interrupted(lambda: act(rig), count):
            break
        buffer = rig.device.alloc(4)
        assert len(rig.launch(0, SET, count, at=buffer.address).prints) == 2
        assert rig.device.download(buffer, np.uint32)[0] == count
        buffer.free()
    assert count > 50


@pytest.mark.parametrize("is_alone", [False, True])
def test_ctrl_c_as_a_kernel_starts_leaves_no_core_busy(rig, is_alone, monkeypatch):
    engine = rig.device._engine
    begin = engine.begin

    def begin_and_press(*arguments):
        begin(*arguments)
        signal.raise_signal(signal.SIGINT)

    monkeypatch.setattr(engine, "begin", begin_and_press)
    with pytest.raises(KeyboardInterrupt):
        rig.launch(0, AWAIT_COUNTING, stats=is_alone)
    assert engine.advance(30).stop == Stop.INTERRUPTED
