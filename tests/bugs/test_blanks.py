"""Memory that nobody has written is followed by byte, and is rubbish under a seed."""

import numpy as np
import pytest

import etdist

SOURCE = """
#include <platform.h>
enum { FILL, COPY, STACK, BSS };
volatile uint8_t zeroed[256];
struct arguments { uint64_t what; volatile uint8_t *from, *to; uint64_t count; };
int64_t entry_point(const struct arguments *args)
{
    volatile uint8_t local[256];
    volatile uint8_t *from = args->what == STACK ? local : args->what == BSS ? zeroed : args->from;
    for (uint64_t n = 0; get_hart_id() == 0 && n < args->count; n++)
        args->to[n] = args->what == FILL ? 7 : from[n] + 1;
    return 0;
}
"""
SCRIPT = """
ENTRY(_start)
PHDRS { image PT_LOAD; }
SECTIONS {
  . = 0x8005801000;
  .text : { *(.text.init) *(.text .text.* .rodata .rodata.*) } :image
  .bss (NOLOAD) : ALIGN(64) { *(.sbss .sbss.* .bss .bss.*) } :NONE
}
"""
FILL, COPY, STACK, BSS = range(4)
L2SCP = 0x8001_0000


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("blanks")
    (folder / "k.c").write_text(SOURCE)
    (folder / "k.ld").write_text(SCRIPT)
    return folder


@pytest.fixture
def card():
    with etdist.Device("tiny") as device:
        yield device


def kinds(run):
    return [race.kind for race in run.races]


@pytest.mark.parametrize("writer", ["host", "launch", "launch, in L2SCP"])
def test_unwritten_bytes_are_followed_between_launches(card, folder, writer):
    kernel, out = card.load(folder / "k.c"), card.alloc(64)
    half = L2SCP if "L2SCP" in writer else card.alloc(64)
    if writer == "host":
        card.write(half, bytes(21))
    else:
        card.launch(kernel, [FILL, None, half, 21], check=True)
    assert kinds(card.launch(kernel, [COPY, half, out, 21], check=True)) == []
    assert kinds(card.launch(kernel, [COPY, half, out, 22], check=True)) == ["uninitialised read"]


def test_an_unchecked_launch_may_have_written_anything(card, folder):
    kernel, data, out = card.load(folder / "k.c"), card.alloc(64), card.alloc(64)
    card.launch(kernel, [FILL, None, data, 64])
    assert kinds(card.launch(kernel, [COPY, data, out, 64], check=True)) == []


@pytest.mark.parametrize("what", [STACK, COPY, BSS], ids=["stack", "L2SCP", "bss"])
def test_a_seed_leaves_rubbish_where_a_card_would(card, folder, what, tmp_path):
    out, results = card.alloc((256,), np.uint8), []
    for seed in None, 1, 2, 1:
        kernel = card.load(folder / "k.c", [f"-T{folder}/k.ld"])
        run = card.launch(kernel, [what, L2SCP, out, 256], seed=seed, check=True)
        assert kinds(run) == ["uninitialised read"]
        results.append(np.asarray(out).tobytes())
        kernel.free()
    assert results[0] == b"\1" * 256 and len(set(results)) == 3 and results[1] == results[3]
    run.save(tmp_path / "run.etrun")
    assert etdist.replay(tmp_path / "run.etrun").download(out).tobytes() == results[3]


def test_a_seed_spares_what_is_written_or_zeroed(card, folder):
    kernel, out, new = card.load(folder / "k.c"), card.alloc((64,), np.uint8), card.alloc(64)
    card.launch(kernel, [FILL, None, L2SCP, 64], seed=1)
    for what, source, value in (COPY, L2SCP, 8), (COPY, new, 1), (BSS, None, 1):
        card.launch(kernel, [what, source, out, 64], seed=2)
        assert set(np.asarray(out)) == {value}
