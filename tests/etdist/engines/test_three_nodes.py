"""A Ray cluster of three machines, through faults. Every run must equal the `local` engine's."""

import os
import shutil
import signal
import subprocess
import sys

import pytest

import etdist
from etdist.host import disk_cache
from tests.etdist.engines import machines
from tests.etdist.engines.driver import digest, load
from tests.etdist.engines.faults import eventually

SHIRE = "ray::Shire"


@pytest.fixture
def cluster():
    if reason := machines.obstacle():
        pytest.skip(reason)
    with machines.Cluster() as made:
        yield made
    load.cache_clear()


def hold_a_language_model_to_numpy(cluster):
    """On two cards. It shares the next test's cluster, which is slow to start."""
    head = cluster.machines[0]
    script = machines.ROOT / "tests/etdist/ops/on_cluster.py"
    # The host's cache has the operators' kernels.
    cache = {"XDG_CACHE_HOME": str(disk_cache.folder().parent)}
    with subprocess.Popen(
        head.command(
            "timeout", machines.ANSWER_SECONDS, sys.executable, script, head.home / "tiny"
        ),
        env={**head.environment, "RAY_ADDRESS": machines.ADDRESS, **cache},
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
    ) as program:
        assert program.stdout.readline() == b"matches\n"
        assert all(each.processes(SHIRE) for each in cluster.machines)
    assert program.returncode == 0
    actors = SHIRE, "ray::Noc", "ray::MemoryService", "ray::Translator"
    eventually(lambda: not any(on.processes(title) for on in cluster.machines for title in actors))


def test_the_full_chip_matches_local_through_faults(cluster):
    head, second, third = cluster.add(), cluster.add(), cluster.add()
    hold_a_language_model_to_numpy(cluster)
    driver = machines.Driver(head, "et-soc1")
    with etdist.Device() as local:

        def compare(problem, midway=None):
            assert driver.run(problem, midway) == digest(local, problem)

        compare("matmul")
        compare("attention")
        assert sorted(len(each.processes(SHIRE)) for each in cluster.machines) == [10, 11, 11]
        assert len(head.processes("ray::Noc") + head.processes("ray::MemoryService")) == 2
        assert sum(len(each.processes("ray::Translator")) for each in cluster.machines) == 1

        compare("matmul", lambda: second.kill_one(SHIRE))
        compare("attention", lambda: head.kill_one("ray::Noc"))

        compare("matmul", third.close)
        compare("attention")
        assert [len(each.processes(SHIRE)) for each in (head, second)] == [16, 16]

        compare("attention", second.cut_off)
        compare("matmul")
        assert len(head.processes(SHIRE)) == 32
    assert driver.close() == 0
    eventually(lambda: not head.processes(SHIRE))


def test_devices_share_a_cluster_and_a_killed_one_leaves_nothing(cluster):
    head = cluster.add()
    doomed, other = machines.Driver(head, "tiny"), machines.Driver(head, "tiny")
    with etdist.Device("tiny") as local:
        first, second = digest(local, "barriers"), digest(local, "barriers")
    results = []
    assert doomed.run("barriers", lambda: results.append(other.run("barriers"))) == first
    assert results == [first]
    assert len(head.processes(SHIRE)) == 4

    os.kill(doomed.pid(), signal.SIGKILL)
    doomed.close()
    actors = SHIRE, "ray::Noc", "ray::MemoryService", "ray::Translator"
    eventually(lambda: [len(head.processes(title)) for title in actors] == [2, 1, 1, 1])
    assert other.run("barriers") == second


def test_losing_the_head_is_an_error(cluster):
    head, worker = cluster.add("--num-cpus=0"), cluster.add()
    driver = machines.Driver(worker, "tiny")
    assert "ClusterError: the Ray head" in driver.run("endless", head.close)
    assert "ClusterError: the Ray head" in driver.run("barriers")
    assert driver.close() == 0


def test_a_node_with_another_etdist_is_named(cluster, tmp_path):
    for package in "etdist", "shires", "memsys", "noc":
        shutil.copytree(machines.ROOT / package, tmp_path / package)
    with (tmp_path / "memsys/l1.py").open("a") as source:
        source.write("# changed\n")
    head, other = cluster.add(), cluster.add(source=tmp_path)
    driver = machines.Driver(head, "tiny")
    assert f"the node at {other.address} has etdist " in driver.run("barriers")
    assert driver.close() == 0
