"""Gets the compiled runtime into this process, building it on first use."""

import functools
import hashlib
import multiprocessing
import os
import subprocess
import sys
from concurrent.futures import ProcessPoolExecutor
from contextlib import ExitStack, suppress
from pathlib import Path
from types import ModuleType

import llvmlite

import etdist.check.census
import etdist.check.observer
import memsys.service
import noc.noc
import noc.pump
import noc.wires
import shires.group
from etdist.engines import serving
from etdist.errors import Error
from etdist.firmware import layout
from etdist.host import disk_cache
from etdist.host.cores import usable_cores
from noc.native import address_space, jit, routines
from noc.native.forks import fork_safe_lock

_KEY = "runtime"
_lock = fork_safe_lock()

# The runtime's object code, by all that it depends on.
Compiled = dict[str, bytes]
_loaded: Compiled = {}


@functools.cache
def source_digest() -> str:
    """Hash everything that decides what a run does."""
    digest = hashlib.sha256(
        Path(layout.__file__).read_bytes() + Path(serving.__file__).read_bytes()
    )
    for package in (noc, memsys, shires, etdist.check):
        for path in sorted(Path(*package.__path__).rglob("*.py")):
            digest.update(path.read_bytes())
    return digest.hexdigest()


def digest_with(*packages: ModuleType) -> str:
    """Hash the runtime's sources, and those of these packages."""
    digest = hashlib.sha256(source_digest().encode())
    for package in packages:
        for path in sorted(Path(*package.__path__).rglob("*.py")):
            digest.update(path.read_bytes())
    return digest.hexdigest()


def _identity() -> str:
    return repr((source_digest(), llvmlite.__version__, jit.host()))


@functools.cache
def cache() -> disk_cache.DiskCache:
    return disk_cache.DiskCache(_identity())


# Translations are shared by cache, and a forked child must not wait for its parent's.
os.register_at_fork(after_in_child=cache.cache_clear)


def load(offered: Compiled | None = None) -> Compiled:
    """Offer the result to another process, and that needs no cache to start quickly."""
    with _lock:
        if not _loaded:
            address_space.limit_arenas()
            object_code = (offered or {}).get(_identity()) or cache().get(_KEY) or _build_once()
            routines.load(object_code)
            _loaded[_identity()] = object_code
    return _loaded


def _build_once() -> bytes:
    import filelock

    with ExitStack() as held:
        with suppress(OSError):  # without a cache, there is no build to wait for
            held.enter_context(filelock.FileLock(disk_cache.folder() / "runtime.lock"))
        object_code = cache().get(_KEY)
        if not object_code:
            print("etdist: compiling the simulator for this CPU; only once...", file=sys.stderr)
            object_code = _build_in_child()
            cache().put(_KEY, object_code)
    return object_code


def _build_in_child() -> bytes:
    """A child process keeps Numba's start-up time and memory out of this one."""
    environment = {
        "NUMBA_OPT": "0",
        "NUMBA_DISABLE_JIT": "0",
        "PYTHONPATH": os.pathsep.join(sys.path),
    }
    child = subprocess.run(
        [sys.executable, "-P", "-m", __name__],
        env={**os.environ, **environment},
        stdin=subprocess.DEVNULL,
        capture_output=True,
        check=False,
    )
    if child.returncode:
        raise Error(f"cannot compile the simulator:\n{child.stderr.decode(errors='replace')}")
    return child.stdout


def _build() -> bytes:
    from noc.native.build import build
    from shires.tensor import arithmetic

    module: dict[str, str] = {}
    arithmetic.define(module)
    processes = min(usable_cores(), 8)
    with ProcessPoolExecutor(processes, multiprocessing.get_context("fork")) as workers:
        return build(workers, ["\n".join(module.values())])


if __name__ == "__main__":
    sys.stdout.buffer.write(_build())
