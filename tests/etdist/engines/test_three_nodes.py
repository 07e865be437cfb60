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
from tests.etdist.engines.driver import CARDS, digest, load
from tests.etdist.engines.faults import eventually

SHIRE, NOC, SERVICE = "ray::Shire", "ray::Noc", "ray::MemoryService"
RELAY, TRANSLATOR = "ray::Relay", "ray::Translator"
ACTORS = SHIRE, NOC, SERVICE, RELAY, TRANSLATOR


@pytest.fixture
def cluster():
    if reason := machines.obstacle():
        pytest.skip(reason)
    with machines.Cluster() as made:
        yield made
    load.cache_clear()


def count(cluster, title):
    return [len(each.processes(title)) for each in cluster.machines]


def test_programs_match_local_through_faults(cluster):
    """The parts are one test because a cluster takes long to start."""
    head, second, third = cluster.add(), cluster.add(), cluster.add()
    hold_a_language_model_to_numpy(cluster)
    run_the_full_chip_and_kill_its_program(cluster)
    driver = machines.Driver(head, "small")
    with etdist.Machine(CARDS, "small") as local:

        def compare(problem, midway=None):
            assert driver.run(problem, midway) == digest(local, problem)

        compare("matmul")
        assert sorted(count(cluster, SHIRE)) == [1, 1, 2]
        compare("attention", lambda: second.kill_one(SHIRE))
        compare("barriers", lambda: third.kill_one(RELAY))
        compare("matmul", lambda: head.kill_one(NOC))

        compare("two cards")
        assert count(cluster, SHIRE) == [2, 2, 2]

        compare("barriers", third.close)
        compare("attention", second.cut_off)
        compare("matmul")
        assert len(head.processes(SHIRE)) >= 4  # the idle card may have one here too
    assert driver.close() == 0
    eventually(lambda: not head.processes(SHIRE))


def hold_a_language_model_to_numpy(cluster):
    """On two cards."""
    head = cluster.head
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
    eventually(lambda: not any(each.processes(*ACTORS) for each in cluster.machines))


def run_the_full_chip_and_kill_its_program(cluster):
    driver = machines.Driver(cluster.head, "et-soc1")
    with etdist.Machine() as local:
        for problem in "matmul", "barriers":
            assert driver.run(problem) == digest(local, problem)
    assert sorted(count(cluster, SHIRE)) == [10, 11, 11]
    assert count(cluster, NOC) == count(cluster, SERVICE) == [1, 0, 0]
    assert count(cluster, RELAY) == [0, 1, 1]
    assert sum(count(cluster, TRANSLATOR)) == 1
    assert all(each.shared_files() for each in cluster.machines)

    driver.run("endless", lambda: os.kill(driver.pid(), signal.SIGKILL))
    driver.close()
    eventually(lambda: not any(each.processes(*ACTORS) for each in cluster.machines))
    eventually(lambda: not any(each.shared_files() for each in cluster.machines))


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
