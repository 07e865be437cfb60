"""Each cure is applied. Where a report names only one, the fixed kernels of other tests do that."""

import pytest

SOURCE = "cures.c"

# A kernel, the kind of its finding, and the words for the cures in the order of its variants.
CURES = [
    ("dirty_line", "stale read", ["flush_va", "evict_va to L3"]),
    ("stale_flag", "stale read", ["; and evict_va to L3 by the reader"]),
    ("shared_line", "false sharing", ["padding", "global stores", "to L3 and a barrier"]),
    ("unordered", "data race", ["a barrier", "credit", "atomic flag"]),
    ("unordered_counter", "data race", ["a fence, then a barrier", "one atomic addition"]),
    ("partial_line", "stuck in the coalescing buffer", ["a drain", "evict_va to L3"]),
    ("source_reused", "missing wait", ["(tensor_wait) for the load"]),
    ("tenb_source_reused", "missing wait", ["(tensor_wait 7) for the FMA"]),
    ("unfenced_swap", "missing fence", ["a fence after the write"]),
    ("large_array", "stack overflow", ["to a buffer", "to L2SCP"]),
    ("never_written", "uninitialised read", ["a write", "an upload"]),
    ("masked_store", "erratum", ["a scatter", "a full mask"]),
    ("cleared_lanes", "float register hazard", ["a broadcast", "a packed move"]),
    ("float_across_fma", "float register hazard", ["GIVE_UP_FLOAT_REGISTERS"]),
    ("early_result", "float register hazard", ["(tensor_wait 7)"]),
    ("early_reuse", "float register hazard", ["(tensor_wait 8)"]),
    ("few_rows", "erratum", ["five rows"]),
    ("few_rows_with_tenb", "erratum", ["five rows"]),
    ("hot_line", "starved shire", ["a credit", "own L2SCP", "a pause of 768 cycles"]),
]


@pytest.mark.parametrize(("kernel", "kind", "cures"), CURES, ids=[row[0] for row in CURES])
def test_every_cure_that_a_report_names_works(launch, kernel, kind, cures):
    outcome = launch(SOURCE, kernel)
    named = " ".join(race.missing for race in outcome.races if race.kind == kind)
    for variant, words in enumerate(cures, 1):
        assert words in named, outcome
        for seed in [None, 1, 2, 3]:
            cured = launch(SOURCE, kernel, variant, seed)
            assert cured.is_right and not cured.races, (words, seed, cured)
