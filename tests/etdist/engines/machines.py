"""Machines for a test cluster: each has its own network, processes and files, and no route out."""

import json
import os
import re
import select
import shutil
import signal
import subprocess
import sys
import tempfile
from contextlib import ExitStack, closing, suppress
from pathlib import Path

import etdist
from etdist.engines import runtime
from etdist.host import disk_cache

ROOT = Path(etdist.__file__).parents[1]
HEAD = "192.0.2.1"
ADDRESS = f"{HEAD}:6379"
ANSWER_SECONDS = 600
ISOLATED = ["unshare", "--net", "--pid", "--fork", "--kill-child", "--mount-proc"]
# The machine lasts until its standard input closes, and its processes end with it.
BOOT = 'mount -t tmpfs none "$0"; ip link set lo up; echo up; cat'
# Even when told its address, `ray start` opens a socket toward a public DNS server to learn it.
RAY = """
import sys
from ray._private import ray_constants, services
from ray.scripts.scripts import main
own = sys.argv.pop(1)
ray_constants.ENABLE_RAY_CLUSTER = True
services.node_ip_address_from_perspective = lambda _: own
main()
"""
CUT_OFF = """
table inet cut {
    chain in { type filter hook input priority 0; iifname "eth0" drop; }
    chain out { type filter hook postrouting priority 0; oifname "eth0" drop; }
}
"""
# Puts two taps, with a filter between them, into the link that is named $0.
DELAY = """
for tap in a b; do ip tuntap add "$0$tap" mode tap; done
ip link add "$0bridge" type bridge
for port in "$0" "$0a"; do ip link set "$port" master "$0bridge" up; done
ip link set "$0b" master eth0 up
ip link set "$0bridge" up
exec </dev/null >"$HOME/$0.log" 2>&1
vde_switch --daemon --hub --tap "$0a" --sock "$HOME/$0"
setsid -f sh -c 'sleep infinity | wirefilter -v "$HOME/$0:tap://$0b" -d "$1"' "$0" "$1"
"""


def obstacle():
    for tool in "unshare", "nsenter", "ip", "nft":
        if not shutil.which(tool):
            return f"needs {tool}"
    script = "ip link add one type bridge; ip link add two type veth; nft add table inet t"
    trial = subprocess.run([*ISOLATED, "sh", "-ec", script], capture_output=True, text=True)
    return trial.returncode and f"needs the right to make networks: {trial.stderr.strip()}"


class Machine:
    def __init__(self, home, head=None, number=1, source=ROOT):
        """`home` is an empty folder. Every machine sees its own files there."""
        self.home, self.address, self.link = Path(home), f"192.0.2.{number}", f"to{number}"
        self._init = subprocess.Popen(
            [*ISOLATED, "sh", "-ec", BOOT, home], stdin=subprocess.PIPE, stdout=subprocess.PIPE
        )
        assert self._init.stdout.readline() == b"up\n"
        self._namespaces = Path(f"/proc/{self._init.pid}/ns")
        self.environment = {
            "PATH": os.environ["PATH"],
            "PYTHONPATH": str(source),
            **dict.fromkeys(["HOME", "RAY_TMPDIR"], str(home)),
            "RAY_AUTH_MODE": "token",
            "RAY_AUTH_TOKEN": "known to the test's machines",
            "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",
            "RAY_USAGE_STATS_ENABLED": "0",
            "RAY_USAGE_STATS_REPORT_URL": "http://127.0.0.1:1",
            "RAY_worker_niceness": "0",
        }
        if head:
            head._ip(f"link add {self.link} type veth peer name eth0 netns {self._init.pid}")
            head._ip(f"link set {self.link} master eth0 up")
        else:
            self._ip("link add eth0 type bridge")
        self._ip(f"address add {self.address}/24 dev eth0")
        self._ip("link set eth0 up")
        # Without this file Ray asks the clouds' metadata addresses where it runs.
        self.write("ray_bootstrap_config.yaml", b"{}")
        # Only to save time: a node that lacks the compiled runtime builds it.
        runtime.load()
        compiled = disk_cache.folder() / runtime.cache()._name("runtime")
        self.write(f".cache/etdist/{compiled.name}", compiled.read_bytes())

    def command(self, *words):
        pid = f"--pid={self._namespaces}/pid_for_children"
        return ["nsenter", f"--target={self._init.pid}", "--net", "--mount", pid, *map(str, words)]

    def run(self, *words, **options):
        options = {"env": self.environment, "timeout": ANSWER_SECONDS, **options}
        return subprocess.run(self.command(*words), capture_output=True, **options)

    def write(self, name, content):
        script = 'mkdir -p "$(dirname "$0")"; cat > "$0"'
        self.run("sh", "-ec", script, self.home / name, input=content, check=True)

    def start_ray(self, *options):
        role = ["--head", "--include-dashboard=false"]
        role = role if self.address == HEAD else [f"--address={ADDRESS}"]
        common = [f"--node-ip-address={self.address}", "--object-store-memory=500000000"]
        ray = [sys.executable, "-P", "-c", RAY, self.address]
        result = self.run(*ray, "start", *role, *common, "--num-cpus=1", *options, text=True)
        assert result.returncode == 0, result.stdout + result.stderr

    def processes(self, *titles):
        """The ids of this machine's processes whose command has a title in its first word."""
        own, found = (self._namespaces / "pid_for_children").readlink(), []
        for folder in Path("/proc").glob("[0-9]*"):
            with suppress(OSError):
                if (folder / "ns/pid").readlink() == own:
                    program = (folder / "cmdline").read_text().split("\0")[0]
                    found += [int(folder.name)] * any(title in program for title in titles)
        return found

    def shared_files(self):
        """The shared memory of etdist that any process here has mapped."""
        found = []
        for pid in self.processes(""):
            with suppress(OSError):
                found += re.findall(r"/memfd:etdist\b", Path(f"/proc/{pid}/maps").read_text())
        return found

    def kill_one(self, title):
        os.kill(self.processes(title)[0], signal.SIGKILL)

    def cut_off(self):
        self.run("nft", "-f", "-", input=CUT_OFF, text=True, check=True)

    def delay(self, other, milliseconds):
        """On the head: hold every packet to or from the other machine for that long."""
        self.run("sh", "-ec", DELAY, other.link, milliseconds, check=True)

    def close(self):
        self._init.kill()
        self._init.communicate()

    def _ip(self, words):
        enter = ["nsenter", f"--target={self._init.pid}", "--net"]
        subprocess.run([*enter, "ip", *words.split()], check=True)


class Cluster(ExitStack):
    def __init__(self):
        super().__init__()
        self.home = self.enter_context(tempfile.TemporaryDirectory())  # short, for Ray's sockets
        self.machines = []
        self.head = None

    def add(self, *options, source=ROOT):
        machine = Machine(self.home, self.head, len(self.machines) + 1, source)
        self.machines.append(self.enter_context(closing(machine)))
        self.head = self.machines[0]
        machine.start_ray(*options)
        return machine


class Driver:
    """A program on a machine, with its cards on the cluster. See driver.py."""

    def __init__(self, machine, config):
        script = Path(__file__).with_name("driver.py")
        self._process = subprocess.Popen(
            machine.command(sys.executable, script, config),
            env={**machine.environment, "RAY_ADDRESS": ADDRESS},
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            bufsize=0,
        )

    def run(self, problem, midway=None):
        """A digest of the run, or its error. `midway` is called while the launch is half done."""
        answer = self._ask([problem, midway is not None])
        if midway:
            assert answer == "midway"
            midway()
            answer = self._ask("go on")
        return answer

    def pid(self):
        return int(Path(f"/proc/{self._process.pid}/task/{self._process.pid}/children").read_text())

    def close(self):
        self._process.communicate(timeout=ANSWER_SECONDS)
        return self._process.returncode

    def _ask(self, request):
        with suppress(BrokenPipeError):
            self._process.stdin.write(json.dumps(request).encode() + b"\n")
        assert select.select([self._process.stdout], [], [], ANSWER_SECONDS)[0], "the driver hangs"
        return json.loads(self._process.stdout.readline() or '"the driver has ended"')
