"""Runs the problems that standard input names on one Device: `python THIS_FILE CONFIG`."""

import functools
import hashlib
import json
import sys

import etdist
from etdist.api.calls import call
from etdist.examples import problems

PROBLEMS = {
    "matmul": lambda: problems.tensor_matmul(512),
    "attention": lambda: problems.attention(heads=32, queries=1, keys=1001, splits=32),
    "barriers": lambda: problems.exchange(128, rounds=40),
    "endless": lambda: problems.exchange(128, rounds=20_000),
}


@functools.cache
def load(device, name):
    problem = PROBLEMS[name]()
    return problem, problem.load(device)


def digest(device, name, progress=None):
    problem, kernel = load(device, name)
    run, outputs = call(device, kernel, problem.arguments, seed=7, progress=progress)
    problem.check(outputs[0])
    parts = [run.schedule.log, str(run.instructions).encode(), *map(bytes, outputs)]
    return hashlib.sha256(b"".join(parts)).hexdigest()


def answer(device, name, pauses):
    def progress(instructions):
        nonlocal pauses
        if pauses and instructions:
            pauses = False
            print(json.dumps("midway"), flush=True)
            sys.stdin.readline()

    try:
        return digest(device, name, progress)
    except etdist.ClusterError as error:
        return f"ClusterError: {error}"


if __name__ == "__main__":
    with etdist.Device(sys.argv[1], engine="ray") as device:
        while line := sys.stdin.readline():
            print(json.dumps(answer(device, *json.loads(line))), flush=True)
