"""Each scenario runs under strace, in a network namespace that has no route out."""

import ipaddress
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from etdist.host.disk_cache import folder

SCENARIOS = Path(__file__).with_name("ray_session_scenarios.py")

# The second address gives Ray somewhere wrong to listen. Its link ends inside the namespace.
NETWORK = """
ip link set lo up
ip link add near type veth peer name far
ip address add 192.0.2.1/24 dev near
ip link set near up
ip link set far up
exec "$@"
"""
ISOLATED = ["unshare", "--net", "sh", "-ec", NETWORK, "sh"]
STRACE = ["strace", "-fqq", "--seccomp-bpf", "--trace=bind,connect,sendto,sendmsg,sendmmsg"]
ADDRESS = re.compile(r'(?:inet_addr\("|inet_pton\(AF_INET6, "(?:::ffff:)?)([^"]+)"')


@pytest.fixture(scope="module")
def traced():
    for tool in "unshare", "ip", "strace":
        if not shutil.which(tool):
            pytest.skip(f"needs {tool}")
    trial = subprocess.run([*ISOLATED, *STRACE, "true"], capture_output=True, text=True)
    if trial.returncode:
        pytest.skip(f"needs the right to trace in a network namespace: {trial.stderr.strip()}")
    return [*ISOLATED, *STRACE]


@pytest.mark.parametrize("scenario", ["own", "shared", "absent"])
def test_ray_is_quiet_and_stays_on_loopback(traced, tmp_path, scenario):
    log, home = tmp_path / "calls", tmp_path / "home"
    home.mkdir()
    environment = {name: value for name, value in os.environ.items() if not name.startswith("RAY_")}
    # strace waits for every descendant, so a process that Ray leaves behind is a timeout.
    result = subprocess.run(
        [*traced, "-o", log, sys.executable, SCENARIOS, scenario],
        env={**environment, "HOME": str(home), "XDG_CACHE_HOME": str(folder().parent)},
        capture_output=True,
        text=True,
        timeout=600,
    )
    assert (result.returncode, result.stdout + result.stderr) == (0, "")
    addresses = set(ADDRESS.findall(log.read_text()))
    assert addresses
    assert [text for text in addresses if not ipaddress.ip_address(text).is_loopback] == []
    assert list(home.iterdir()) == []
