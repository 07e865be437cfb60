"""The uncore's queues against a plain first-in, first-out one."""

import random

import pytest

from etdist.engines import runtime
from memsys.timing.queues import SPAN, SPAN_BYTES, SPANS, Queues, join, move_to
from noc.native.structs import StructArray, pointer_to, reserve, size_of


def work_ahead(requests, span):
    backlog = 0
    for earlier in range(span):
        backlog = max(0, backlog + sum(cost for at, cost in requests if at == earlier) - SPAN)
    return backlog + sum(cost for at, cost in requests if at == span)


@pytest.mark.parametrize("seed", range(5))
def test_a_request_waits_for_all_earlier_work_in_whatever_round_that_came(seed):
    runtime.load()
    rng, memory, ring = random.Random(seed), reserve(size_of(Queues)), reserve(SPANS * SPAN_BYTES)
    queues, requests = Queues(pointer_to(memory)), {3: [], 200: []}
    queues.ring = StructArray(pointer_to(ring))
    for _ in range(8):
        first = rng.randrange(60)
        for span in sorted(rng.choices(range(first, first + 30), k=12)):
            queue, cost = rng.choice(list(requests)), rng.randrange(1, 3 * SPAN)
            move_to(queues, span)
            assert join(queues, queue, cost) == work_ahead(requests[queue], span)
            requests[queue].append((span, cost))
