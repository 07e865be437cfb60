"""Two kernels on one Device, and what they do together on either engine."""

import struct
import time
from pathlib import Path

import numpy as np
import pytest

import etdist

KERNELS = Path(__file__).with_name("kernels.c")
AWAIT, AWAIT_COUNTING, AWAIT_CACHED, SET, PLAY, GIVE_CREDIT, TAKE_CREDIT, TRAP = range(8)


def in_scratchpad(shire):
    return 0x8010_0000 | shire << 23


class Rig:
    def __init__(self, device):
        self.device, self.flag = device, device.alloc(64)
        self.kernels = [device.load(KERNELS, ["-g", f'-DNAME="{name}"']) for name in ("a", "b")]

    def arguments(self, shire, job, value=1, at=None):
        args = struct.pack("<3Q", job, at or self.flag.address, value)
        return self.kernels[shire % 2], args, 1 << shire

    def start(self, *what, at=None, **options):
        return self.device.stream().launch(*self.arguments(*what, at=at), **options)

    def launch(self, *what, at=None, **options):
        return self.device.launch(*self.arguments(*what, at=at), **options)

    def value(self):
        return self.device.download(self.flag, np.uint32)[0]

    def set(self, value):
        self.device.write(self.flag, np.uint32(value))

    def let_it_fall_asleep(self, event):
        """A short wait is no reason to call it a hang."""
        while True:
            with pytest.raises(TimeoutError) as caught:
                event.wait(0.02)
            if "every hart waits" in str(caught.value):
                return

    def ping_pong(self, seed=None, pause=0, at=None):
        first = self.start(0, PLAY, 0, seed=seed, at=at)
        time.sleep(pause)
        second = self.start(1, PLAY, 1, seed=seed, at=at)
        return first.wait(), second.wait()


def ending(run):
    return run.instructions, run.prints, run.schedule.log, run.download(0).tobytes()


def assert_replays(run, folder, **options):
    run.save(folder / "run.etrun")
    assert ending(etdist.replay(folder / "run.etrun", **options)) == ending(run)
