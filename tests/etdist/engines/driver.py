"""Runs the problems that standard input names on one Machine: `python THIS_FILE CONFIG`."""

import functools
import hashlib
import json
import sys
from contextlib import nullcontext
from dataclasses import replace

import numpy as np

import etdist
from etdist.api.calls import call
from etdist.examples import problems
from etdist.examples.problem import KERNELS
from tests.etdist.engines.faults import midway

CARDS = 2


def endless(harts):
    problem = problems.exchange(harts, rounds=1)
    return replace(problem, arguments=(*problem.arguments[:-1], np.uint32(1 << 31)))


PROBLEMS = {
    "matmul": lambda _: problems.tensor_matmul(512),
    "attention": lambda _: problems.attention(heads=32, queries=1, keys=1001, splits=32),
    "barriers": lambda harts: problems.exchange(harts, rounds=10240 // harts),
    "endless": endless,
}


@functools.cache
def load(device, name):
    problem = PROBLEMS[name](device.config.shires * 64)
    return problem, problem.load(device)


def one_launch(device, name):
    problem, kernel = load(device, name)
    run, outputs = call(device, kernel, problem.arguments, seed=7)
    problem.check(outputs[0])
    return [run.schedule.log, str(run.instructions).encode(), *map(bytes, outputs)]


def two_cards(machine):
    """A timed and checked program. Its buffers are large enough for Ray's object store."""
    words, count = np.arange(5 << 18, dtype=np.uint32), 1 << 14
    kernels = [card.load(KERNELS / "vecadd.c") for card in machine]
    inputs, outputs = ([card.upload(words) for card in machine] for _ in range(2))
    with machine.watch(check=True, timing=True, seed=7) as program:
        machine[0].launch(kernels[0], [inputs[0], inputs[0], outputs[0], count])
        machine[1].copy(inputs[1], outputs[0])
        machine[1].launch(kernels[1], [inputs[1], inputs[1], outputs[1], count], shires=0b11)
    assert (np.asarray(outputs[1])[:count] == 4 * words[:count]).all()
    assert not program.races
    return [repr(program.seconds).encode()]


def digest(machine, name):
    parts = two_cards(machine) if name == "two cards" else one_launch(machine[0], name)
    return hashlib.sha256(b"".join(parts)).hexdigest()


def pause():
    print(json.dumps("midway"), flush=True)
    sys.stdin.readline()


def answer(machine, name, pauses):
    try:
        with midway(machine[0], pause) if pauses else nullcontext():
            return digest(machine, name)
    except etdist.ClusterError as error:
        return f"ClusterError: {error}"


if __name__ == "__main__":
    with etdist.Machine(CARDS, sys.argv[1], engine="ray") as machine:
        while line := sys.stdin.readline():
            print(json.dumps(answer(machine, *json.loads(line))), flush=True)
