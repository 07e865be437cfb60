import subprocess

import pytest

from etdist.toolchain import cache, compile_kernel


@pytest.fixture
def kernel(write):
    write("second/value.h", "#define VALUE 1")
    source = write("kernel.c", '#include "value.h"\nlong entry_point(void) { return VALUE; }')
    return lambda: compile_kernel([source], [f"-I{source.parent / 'second'}"])


def test_a_cached_kernel_starts_no_program(kernel, monkeypatch):
    first = kernel()
    monkeypatch.delattr(subprocess, "run")
    assert kernel() == first


@pytest.mark.parametrize("header", ["second/value.h", "value.h"], ids=["edited", "shadowed"])
def test_another_header_gives_another_kernel(kernel, write, header):
    first = kernel()
    write(header, "#define VALUE 2")
    assert kernel() != first


def test_a_damaged_entry_is_rebuilt(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    cache.fetch(["recipe"], lambda: cache.Product(b"whole"))
    [entry] = tmp_path.glob("*/*")
    entry.write_bytes(entry.read_bytes()[:-1])
    assert cache.fetch(["recipe"], lambda: cache.Product(b"rebuilt")) == b"rebuilt"
