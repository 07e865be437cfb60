"""Runs the problems that standard input names on one Device: `python THIS_FILE CONFIG`."""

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
from tests.etdist.engines.faults import midway


def endless():
    problem = problems.exchange(128, rounds=1)
    return replace(problem, arguments=(*problem.arguments[:-1], np.uint32(1 << 31)))


PROBLEMS = {
    "matmul": lambda: problems.tensor_matmul(512),
    "attention": lambda: problems.attention(heads=32, queries=1, keys=1001, splits=32),
    "barriers": lambda: problems.exchange(128, rounds=40),
    "endless": endless,
}


@functools.cache
def load(device, name):
    problem = PROBLEMS[name]()
    return problem, problem.load(device)


def digest(device, name):
    problem, kernel = load(device, name)
    run, outputs = call(device, kernel, problem.arguments, seed=7)
    problem.check(outputs[0])
    parts = [run.schedule.log, str(run.instructions).encode(), *map(bytes, outputs)]
    return hashlib.sha256(b"".join(parts)).hexdigest()


def pause():
    print(json.dumps("midway"), flush=True)
    sys.stdin.readline()


def answer(device, name, pauses):
    try:
        with midway(device, pause) if pauses else nullcontext():
            return digest(device, name)
    except etdist.ClusterError as error:
        return f"ClusterError: {error}"


if __name__ == "__main__":
    with etdist.Device(sys.argv[1], engine="ray") as device:
        while line := sys.stdin.readline():
            print(json.dumps(answer(device, *json.loads(line))), flush=True)
