"""Runs `etdist bench` on three test machines: `python -m THIS_MODULE DELAY_MS [ARGUMENT]...`.

A delay applies to each direction. It needs Debian's vde-switch and vde-wirefilter.
"""

import subprocess
import sys

from tests.etdist.engines import machines


def main(delay, *arguments):
    with machines.Cluster() as cluster:
        head, *others = cluster.add(), cluster.add(), cluster.add()
        for other in others if float(delay) else ():
            head.delay(other, delay)
        bench = "-m", "etdist", "bench", "--engine=ray", f"--address={machines.ADDRESS}"
        command = head.command(sys.executable, *bench, *arguments)
        return subprocess.run(command, env=head.environment).returncode


if __name__ == "__main__":
    sys.exit(machines.obstacle() or main(*sys.argv[1:]))
