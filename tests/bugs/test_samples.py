"""A large run is checked by sample, and so is a launch that is repeated. The odd one must show."""

import numpy as np
import pytest

import etdist
from etdist.driver import checking

SOURCE = """
#include <platform.h>
enum { NONE, NO_EVICT, NO_WAIT, NO_FENCE };
struct arguments { uint64_t *lines, *out; uint64_t each, mistake, culprit; };
int64_t entry_point(const struct arguments *args, const kernel_environment_t *env)
{
    uint64_t me = get_hart_id(), each = args->each, sum = 0;
    uint64_t mistake = me == args->culprit ? args->mistake : NONE;
    uint64_t *own = args->lines + 8 * each * me, *other = args->lines + 8 * each * (me ^ 64);
    for (uint64_t n = 0; n < each; n++)
        own[8 * n] = n;
    if (mistake != NO_FENCE)
        FENCE
    for (uint64_t n = 0; n < each - (mistake == NO_EVICT); n++)
        evict_va(0, to_L3, (uint64_t)(own + 8 * n), 0, 64, 0);
    if (mistake != NO_WAIT)
        WAIT_CACHEOPS
    et_barrier_shires(env->shire_mask);
    for (uint64_t n = 0; n < each; n++)
        sum += other[8 * n];
    args->out[8 * me] = sum;
    return 0;
}
"""
MISTAKES = {1: "stale read", 2: "missing wait", 3: "missing fence"}
HARTS = 256


@pytest.fixture(scope="module")
def kinds(tmp_path_factory):
    source = tmp_path_factory.mktemp("samples") / "k.c"
    source.write_text(SOURCE)
    with etdist.Device("small") as device:
        kernel, out = device.load(source), device.alloc((HARTS, 8), np.uint64)
        lines = device.upload(np.zeros((HARTS * 200, 8), np.uint64))

        def kinds(each, mistake=0):
            run = device.launch(kernel, [lines, out, each, mistake, 141], check=True)
            return [race.kind for race in run.races]

        yield kinds


@pytest.fixture
def watched(monkeypatch):
    """The number of lines in each replay."""
    counts, with_watch = [], checking.with_watch
    monkeypatch.setattr(
        checking, "with_watch", lambda *both: counts.append(len(both[1])) or with_watch(*both)
    )
    return counts


def test_a_large_run_watches_few_of_its_lines(kinds, watched):
    assert kinds(200) == []
    assert 0 < sum(watched) < HARTS * 200 / 20


@pytest.mark.parametrize(("mistake", "kind"), MISTAKES.items())
def test_one_harts_mistake_shows_in_a_large_run(kinds, mistake, kind):
    assert kinds(200, mistake) == [kind]


def test_a_mistake_shows_after_many_clean_launches(kinds, watched):
    for _ in range(30):
        assert kinds(2) == []
    assert len(watched) < 30
    for mistake, kind in MISTAKES.items():
        assert kinds(2, mistake) == [kind]
