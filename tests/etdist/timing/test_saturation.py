"""Where the mesh, the L3 or DRAM saturates, the model ranks a kernel's variants as a card does."""

from pathlib import Path

import numpy as np
import pytest

from etdist import views
from etdist.api.calls import Output, Scratch, call
from etdist.bench.silicon.memory import Stream
from etdist.bench.silicon.rig import KB, KERNELS, MB, Rig
from tests.etdist.timing.test_causes import figures

HERE = Path(__file__).parent


def test_registers_cross_the_mesh_on_a_narrow_channel(chip):
    names = [f"1 KB messages {where}" for where in ("to the next shire", "2 shires on")]
    quick, slow = figures("saturation", chip, *names).values()
    assert 1.2 * slow.model < quick.model
    assert [slow.error, quick.error] == pytest.approx([0, 0], abs=0.15)


def test_a_limit_on_cache_operations_keeps_fills_from_flooding_a_bank(chip):
    def cycles(most_in_flight):
        shape = 8 * MB, 16, most_in_flight
        return Rig(chip).run("fill", np.zeros(8 * MB, np.uint8), *shape).timing.kernel_cycles

    assert cycles(0) > 1.5 * cycles(4)


def test_weights_that_push_the_activations_out_of_the_l3_make_all_harts_queue(chip):
    kernel = chip.load(KERNELS / "q8_matvec.c")

    def cycles(is_warm):
        x = np.zeros(16 * KB, np.uint8) if is_warm else Scratch(16 * KB)
        arguments = Scratch(2048 * 128 * 34), x, Scratch(8 * KB), *np.uint64([2048, 4096])
        return call(chip, kernel, arguments, timing=True).run.timing.kernel_cycles

    assert cycles(is_warm=False) > 1.5 * cycles(is_warm=True)


def test_a_stride_that_stays_in_one_bank_of_dram_costs_bandwidth(chip):
    def cycles(stride):
        slices = Stream(Scratch(1024 * 16 * stride), 16 * stride, minions=8)
        stream = slices._replace(stride=stride, step=64, cycles=0, operations=16, stores=0)
        return Rig(chip).probe("stream", np.zeros(32, np.uint8), *stream).max()

    assert cycles(256 * KB) > 3 * cycles(256 * KB + 1088)


@pytest.mark.parametrize(("pollers", "is_starved"), [(0, False), (8, False), (32, True)])
def test_many_pollers_starve_their_lines_home(device, pollers, is_starved):
    arguments = Output((32, 8), np.int64), np.uint64(pollers)
    run, (cycles,) = call(
        device, device.load(HERE / "hot_line.c"), arguments, shires=3, timing=True
    )
    assert (cycles.max() > 300_000) == is_starved
    if is_starved:
        assert "poll" in str(views.profile(run).verdict)


def test_a_loop_that_outgrows_the_microcache_waits_for_its_instructions(device, tmp_path):
    def fetch_share(count):
        source = tmp_path / f"loop{count}.c"
        source.write_text(
            f"""long entry_point(void) {{
                _Pragma("nounroll") for (int n = 0; n < 64000 / {count}; n++)
                    asm volatile(".rept {count}; xori t0, t1, 1; .endr" ::: "t0");
                return 0;
            }}"""
        )
        timing = device.launch(device.load(source), shires=1, timing=True).timing
        return timing.kernel_shares.get("fetch", 0)

    assert fetch_share(200) < 0.02
    assert fetch_share(400) > 0.1


@pytest.mark.parametrize(("minions", "on_rtl"), [(12, 68), (16, 66), (20, 66), (32, 132)])
def test_two_banks_give_a_line_in_every_other_cycle_unless_they_are_swamped(chip, minions, on_rtl):
    stream = Stream(minions=minions, stride=128, step=16 * 128)
    assert stream.rates(Rig(chip), {0: 0}).sum() == pytest.approx(on_rtl, rel=0.1)


def test_harts_that_wait_for_a_line_get_it_no_sooner_than_the_one_that_fetches_it(chip):
    """A jam holds up that one, so it must hold up the convoy."""
    (figure,) = figures("saturation", chip, "Q8_0 matvec, 2048 x 16384").values()
    assert figure.error == pytest.approx(0, abs=0.2)
