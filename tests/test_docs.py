"""The manual's C and Python examples run."""

import re
import shutil
import struct
from contextlib import closing
from pathlib import Path

import numpy as np
import pytest

import etdist
from etdist.examples.problem import KERNELS
from tests.etdist.ops.reference import save_tiny_model

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
ADDS_ONE = """#include <platform.h>
int64_t entry_point(uint32_t **args) { atomic_add_global_32(args[0], 1); return 0; }
"""


def blocks(page, language):
    return re.findall(rf"^```(?:{language})\n(.*?)^```", page.read_text(), re.DOTALL | re.MULTILINE)


def named_blocks(page):
    """Those whose first line is a comment with a file name, or that follow a line with one."""
    pattern = r"^([^\n]*)\n\n```(?:c|toml|python)\n(.*?)^```"
    for before, block in re.findall(pattern, page.read_text(), re.DOTALL | re.MULTILINE):
        if name := re.match(r"(?:/\*|#) (\w+\.\w+)", block) or re.search(r"`(\w+\.c)`", before):
            yield name[1], block


def save_files(page):
    Path("mm.c").write_text(f'#include "{KERNELS / "matmul.c"}"\n')  # stands for the reader's own
    for name, block in named_blocks(page):
        Path(name).write_text(block)


def pages_with(language):
    pages = [page for page in PAGES if blocks(page, language) and page.name != "architecture.md"]
    return pytest.mark.parametrize("page", pages, ids=lambda page: page.name)


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pages_with("c")
def test_c_examples_run(page, device):
    for block in blocks(page, "c"):
        if "struct arguments { uint32_t *flag" in block:
            continue  # it waits for the page's other launches
        Path("example.c").write_text(block)
        pointers = [device.alloc(1 << 20).address for _ in range(8)]
        if "count" in block:
            pointers[1:3] = 1000, 16
        args = struct.pack("<8Q", *pointers)
        assert device.launch(device.load("example.c"), args, timeout=60).instructions


@pages_with("python")
def test_python_examples_run(page, monkeypatch):
    """A page's examples run in order. They may assume a Device and a kernel."""
    monkeypatch.setattr("etdist.debug.server.serve", lambda run, port: None)  # it waits for GDB
    save_files(page)
    shutil.copytree(KERNELS, "kernels")  # as `etdist demo --copy` does
    save_tiny_model(Path("tiny-model"))
    Path("adds_one.c").write_text(ADDS_ONE)
    with etdist.Device("small") as dev:
        total = dev.alloc(4)
        names = {"etdist": etdist, "np": np, "dev": dev, "total": total}
        names |= {"kernel": dev.load("adds_one.c"), "args": struct.pack("<Q", total.address)}
        for block in blocks(page, "python"):
            quicker = block.replace("seeds=100", "seeds=2").replace("[256, 512]", "[32]")
            quicker = quicker.replace("HuggingFaceTB/SmolLM2-135M-Instruct", "tiny-model")
            quicker = re.sub(r"Machine\((cards=\d+)\)", r'Machine(\1, config="small")', quicker)
            exec(compile(quicker, page.name, "exec"), names)
        with closing(names["dev"]):
            for test in [names[name] for name in names if name.startswith("test_")]:
                test(dev)


def test_the_architectures_excerpt_is_the_real_code():
    source = "".join(path.read_text() for path in ROOT.glob("shires/isa/*.py"))
    assert blocks(ROOT / "docs/architecture.md", "python")[0] in source
