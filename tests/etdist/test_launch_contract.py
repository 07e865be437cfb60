"""A launch takes and refuses what the vendor's runtime and firmware do."""

import numpy as np
import pytest

import etdist
from tests.shires.machine import END, build

MOST_ARGUMENTS = 671_744


@pytest.fixture
def load(device, tmp_path):
    return lambda code: device.load(build(tmp_path, [code, *END]))


def test_arguments_may_fill_the_vendors_buffer(device, load, tmp_path):
    kernel = load(
        f"ld t0, 0(a0); li t1, {MOST_ARGUMENTS - 8}; add t1, t1, a0; ld t1, 0(t1); sd t1, 0(t0)"
    )
    out, words = device.alloc(8), np.arange(MOST_ARGUMENTS // 8, dtype=np.uint64)
    words[0] = out.address
    device.launch(kernel, words, shires=1).save(tmp_path / "run.etrun")
    assert device.download(out, np.uint64)[0] == words[-1]
    assert etdist.replay(tmp_path / "run.etrun").instructions > 0

    device.launch(kernel, words[:1], shires=1)
    assert device.download(out, np.uint64)[0] == 0
    with pytest.raises(etdist.InputError, match="the limit is 671,744"):
        device.launch(kernel, bytes(MOST_ARGUMENTS + 1))


def test_stacks_go_down_from_the_end_of_their_buffer(device, load):
    kernel = load("ld t0, 0(a0); csrr t1, hartid; slli t1, t1, 6; add t0, t0, t1; sd sp, 0(t0)")
    out, stack = device.alloc(128 * 64), device.alloc(128 * 4160)
    device.launch(kernel, np.uint64([out.address]), shires=0b11, stack=stack)
    tops = [stack.address + stack.nbytes - 4160 * hart - 32 for hart in range(128)]
    assert device.download(out, np.uint64)[::8].tolist() == tops


@pytest.mark.parametrize(
    ("mask", "nbytes", "why"),
    [
        (0b0001, 64 * 4032, "64 harts need 262,144"),
        (0b0011, 129 * 4096, "a multiple of 64 bytes"),
        (0b0001, 64 * 4096 + 64, "a multiple of 64 bytes"),
        (0b1100, 256 * 4096, "needs the shires 0x3, not 0xc"),
        (0b0101, 256 * 4096, "would lie below the buffer"),
    ],
)
def test_a_stack_that_would_not_serve_on_a_card_is_refused(device, load, mask, nbytes, why):
    with pytest.raises(etdist.InputError, match=why):
        device.launch(load("nop"), shires=mask, stack=device.alloc(nbytes))


@pytest.mark.parametrize(
    ("code", "why"),
    [
        ("csrr t0, porthead0", "message ports are not modelled"),
        ("csrr t0, 0xCCF", "message ports are not modelled"),
        ("csrwi portctrl2, 1", "message ports are not modelled"),
        ("li t0, 0x100001840; sd zero, 0(t0)", "message ports are not modelled"),
        ("csrwi tensor_fma, 0", "only a minion's hart 0 has the tensor unit"),
        ("csrw tensor_store, zero", "only a minion's hart 0 has the tensor unit"),
        ("li a0, 8; li a1, 0; li a2, 2; ecall", "ended with the return type 2"),
    ],
)
def test_a_failure_says_why(device, load, code, why):
    kernel = load(f"csrr t0, hartid; li t1, 1; bne t0, t1, 1f; {code}; 1:")
    with pytest.raises(etdist.KernelFault, match=why):
        device.launch(kernel, shires=1)


@pytest.mark.parametrize(
    ("events", "filters", "levels"), [(0xFFFF_FFFF, 0, "01234"), (1, 0, "0"), (7, 2, "012")]
)
def test_filters_count_only_if_some_events_are_off(device, tmp_path, events, filters, levels):
    source = tmp_path / "levels.c"
    source.write_text("""#include <platform.h>
    int64_t entry_point(void)
    {
        for (int level = 0; level <= TRACE_EVENT_STRING_DEBUG; level++)
            Trace_Format_String(level, &CM_UMODE_TRACE_CB[get_hart_id()].cb, "%d", level);
        return 0;
    }""")
    tracing = etdist.Tracing(harts=1, events=events, filters=filters)
    run = device.launch(device.load(source), shires=1, tracing=tracing)
    assert run.prints == [(0, level) for level in levels]


@pytest.mark.parametrize(
    ("harts", "nbytes", "why"),
    [(0b11, 704, "2 harts need 768"), (1, 1000, "a multiple of 64"), (0, 1024, "no hart")],
)
def test_a_trace_buffer_that_would_not_serve_on_a_card_is_refused(device, load, harts, nbytes, why):
    tracing = etdist.Tracing(harts=harts, buffer=device.alloc(nbytes))
    with pytest.raises(etdist.InputError, match=why):
        device.launch(load("nop"), shires=1, tracing=tracing)
