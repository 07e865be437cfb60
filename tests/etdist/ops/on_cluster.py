"""Holds the tiny model to NumPy on two cards of a Ray cluster: `python THIS_FILE FOLDER`."""

import sys
from pathlib import Path

import etdist
from etdist.examples.checkpoint import Checkpoint
from tests.etdist.ops import reference

if __name__ == "__main__":
    folder = reference.save_tiny_model(Path(sys.argv[1]))
    with etdist.Machine(2, "tiny", engine="ray") as machine:
        reference.assert_matches(Checkpoint(folder), machine)
        print("matches", flush=True)
        sys.stdin.read()  # while the test counts the actors
