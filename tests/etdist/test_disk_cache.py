import os
import subprocess
import sys

import pytest

from etdist.host import disk_cache
from etdist.host.disk_cache import DiskCache
from etdist.toolchain import cache as products

WRITER = """
import sys
from etdist.host.disk_cache import DiskCache
cache, wholes = DiskCache("test"), [b"a" * 100_000, b"b" * 300_000]
for _ in range(200):
    cache.put("key", wholes[int(sys.argv[1])])
    assert cache.get("key") in wholes
"""


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    monkeypatch.setattr(disk_cache, "_room", 0)
    monkeypatch.setattr(disk_cache, "_unwritten", {})
    monkeypatch.setattr(disk_cache, "_unwritten_bytes", 0)
    return disk_cache.folder()


@pytest.mark.parametrize("damage", [lambda _: b"", lambda b: b[:-1], lambda b: b[:-1] + b"?"])
def test_a_damaged_entry_is_a_missing_one(folder, damage):
    cache = DiskCache("test")
    cache.put("key", b"whole")
    assert cache.get("key") == b"whole"
    [entry] = folder.iterdir()
    entry.write_bytes(damage(entry.read_bytes()))
    assert cache.get("key") is None


def test_two_processes_never_see_half_an_entry():
    writers = [subprocess.Popen([sys.executable, "-c", WRITER, each]) for each in "01"]
    assert [each.wait() for each in writers] == [0, 0]


def test_translations_and_kernels_share_one_limit_and_the_least_used_go(folder, monkeypatch):
    monkeypatch.setattr(disk_cache, "SIZE_LIMIT", 32_000)
    cache = DiskCache("test")
    cache.put("used", b"kept")
    for n in range(50):
        cache.put(f"translation {n}", bytes(1000))
        products.fetch(["kernel", n], lambda: products.Product(bytes(1000)))
        for entry in folder.iterdir():
            os.utime(entry, (0, entry.stat().st_mtime - 1))
        assert cache.get("used") == b"kept"
        assert sum(each.stat().st_size for each in folder.rglob("*")) <= 32_000
    assert cache.get("translation 49")
    assert not cache.get("translation 0")


def test_a_kernel_builds_where_no_cache_can_be_kept(tmp_path, monkeypatch, caplog):
    (tmp_path / "file").touch()
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "file"))
    assert products.fetch(["recipe"], lambda: products.Product(b"built")) == b"built"
    assert "XDG_CACHE_HOME" in caplog.text


def test_a_full_disk_keeps_no_part_and_the_entry_stays_in_memory(folder):
    script = """if True:
        import resource
        from etdist.host.disk_cache import DiskCache
        resource.setrlimit(resource.RLIMIT_FSIZE, (100, 100))
        for key in "ab":
            DiskCache("test").put(key, bytes(1000))
            assert DiskCache("test").get(key) == bytes(1000)"""
    child = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert (child.returncode, child.stderr.count("XDG_CACHE_HOME")) == (0, 1)
    assert not list(folder.iterdir())
