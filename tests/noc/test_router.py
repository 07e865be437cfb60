"""The router, with nodes played by the test: what it delivers, in what order, and when it stops."""

import random

import numpy as np
import pytest

from etdist.engines import runtime
from noc.messages import EVERY_SHIRE, SERVICE, Kind, Link, Status, close_link, seal, send
from noc.native.containers import contents
from noc.native.structs import pointer_to, reserve, size_of
from noc.noc import Noc, Schedule, TeamStart
from noc.router import Stop
from noc.schedules import OVER, WAIT

SHIRES = [0, 3, 31]
SEEDS = [None, 1, 2, 3]


class Network:
    def __init__(self, schedule, same_memory=True):
        runtime.load()
        self._memory = {node: reserve(size_of(Link)) for node in [*SHIRES, SERVICE]}
        self.links = {node: Link(pointer_to(each)) for node, each in self._memory.items()}
        self.noc = Noc(1000)
        for node, link in self.links.items():
            link.node = node
            self.noc.connect(node, link)
        teams = [TeamStart(sum(1 << node for node in SHIRES))]
        self.noc.begin(schedule, teams, same_memory=same_memory)
        self.inboxes = {node: [] for node in self.links}

    def run(self, behave, host_seed=0):
        """`behave(node, step)` gives a status and (to, subject) pairs. Steps end in any order."""
        host, running = random.Random(host_seed), []
        while (node := self.noc.next_step()) != OVER:
            if node == WAIT:
                self.noc.end_step(running.pop(host.randrange(len(running))))
                continue
            link = self.links[node]
            words = contents(link.inbox).view(np.int64)
            self.inboxes[node].append(words[1::3].tolist())
            link.status, messages = behave(node, len(self.inboxes[node]))
            for to, subject in messages:
                send(link, to, Kind.NOTICE, 0, subject, 0, 0)
            seal(link)
            running.append(node)
        for link in self.links.values():
            close_link(link)
        return Stop(self.noc.state.stop)

    def received(self, node):
        return [subject for inbox in self.inboxes[node] for subject in inbox]


def chatter(node, step):
    """Each shire tells the service, and then everyone, the numbers of its first ten steps."""
    if node == SERVICE:
        return Status.IDLE, []
    subject = 1000 * node + step
    messages = [(SERVICE, subject), (SHIRES[0], -subject), (EVERY_SHIRE, subject)]
    return (Status.BUSY, messages) if step <= 10 else (Status.WATCHING, [])


@pytest.mark.parametrize("seed", SEEDS)
def test_every_node_hears_of_everything_in_one_order(seed):
    network = Network(Schedule(seed))
    assert network.run(chatter) == Stop.HUNG
    order = network.received(SERVICE)
    for node in SHIRES:
        assert [n % 1000 for n in order if n // 1000 == node] == list(range(1, 11))
    assert network.received(SHIRES[1]) == network.received(SHIRES[2]) == order
    broadcast_first = [each for subject in order for each in (subject, -subject)]
    assert network.received(SHIRES[0]) == broadcast_first


@pytest.mark.parametrize(("seed", "orders"), [(None, 5), (1, 1)])
def test_only_an_unseeded_order_depends_on_the_host(seed, orders):
    logs = set()
    for host_seed in range(5):
        network = Network(Schedule(seed))
        network.run(chatter, host_seed)
        logs.add(network.noc.log())
    assert len(logs) == orders


def finishing(node, step):
    status, messages = chatter(node, step)
    return Status.FINISHED if status == Status.WATCHING else status, messages


@pytest.mark.parametrize("seed", SEEDS)
def test_a_log_repeats_every_inbox_on_another_host(seed):
    first = Network(Schedule(seed))
    assert first.run(finishing, host_seed=1) == Stop.FINISHED
    second = Network(Schedule(seed, log=first.noc.log()))
    assert second.run(finishing, host_seed=2) == Stop.FINISHED
    assert second.inboxes == first.inboxes


@pytest.mark.parametrize(
    ("change", "same_memory", "stop"),
    [
        (lambda messages: [(to, 0) for to, _ in messages], True, Stop.DIVERGED),
        (lambda messages: [(to, 0) for to, _ in messages], False, Stop.FINISHED),
        (lambda messages: messages[1:], False, Stop.DIVERGED),
    ],
)
def test_a_replay_on_other_memory_may_change_bytes_but_not_traffic(change, same_memory, stop):
    def changed(node, step):
        status, messages = finishing(node, step)
        return status, change(messages) if step == 5 else messages

    first = Network(Schedule())
    first.run(finishing)
    assert Network(Schedule(log=first.noc.log()), same_memory).run(changed) == stop


@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.parametrize(("status", "hears"), [(Status.WATCHING, [7]), (Status.IDLE, [])])
def test_a_broadcast_wakes_only_a_shire_that_watches(seed, status, hears):
    def behave(node, step):
        if node != SHIRES[0]:
            return status, []
        return (Status.BUSY, []) if step < 200 else (Status.FINISHED, [(EVERY_SHIRE, 7)])

    network = Network(Schedule(seed))
    assert network.run(behave) == Stop.HUNG
    assert network.received(SHIRES[1]) == hears


@pytest.mark.parametrize("seed", [None, 9, 10])
@pytest.mark.parametrize("last_status", [Status.FINISHED, Status.WATCHING])
def test_a_shire_that_is_woken_in_vain_naps_but_misses_nothing(seed, last_status):
    network = Network(Schedule(seed))

    def behave(node, step):
        if node != SHIRES[0]:
            return Status.WATCHING, []
        network.links[node].elapsed = network.links[node].retired = 10
        return Status.BUSY if step < 300 else last_status, [(EVERY_SHIRE, step)] * (step <= 300)

    assert network.run(behave) == Stop.HUNG
    for waiter in SHIRES[1:]:
        assert network.received(waiter) == list(range(1, 301))
        assert len(network.inboxes[waiter]) < 30


@pytest.mark.parametrize("seed", [8, 9, 10])
def test_seeded_shires_that_only_compute_drift_apart_and_then_all_step_in_each_round(seed):
    network, order = Network(Schedule(seed)), []

    def behave(node, step):
        link = network.links[node]
        link.elapsed = link.retired = link.budget
        order.append(node)
        return Status.BUSY if len(order) < 900 else Status.FINISHED, []

    assert network.run(behave) == Stop.FINISHED
    steps = np.cumsum(np.equal.outer(order, SHIRES), axis=0)
    assert np.ptp(steps[:60], axis=1).max() > 1
    assert list(steps[870] - steps[750]) == [40, 40, 40]
