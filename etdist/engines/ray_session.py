"""This process's one connection to Ray, shared by all its Devices."""

from __future__ import annotations

import atexit
import ctypes
import logging
import os
import secrets
import shutil
import site
import subprocess
import sys
import tempfile
import threading
from collections.abc import Iterator, Mapping
from concurrent.futures import Future
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from types import ModuleType
from typing import Any
from unittest import mock

from etdist.errors import ClusterError
from etdist.host import disk_cache

_OWN = "local"  # Ray's word for a new instance on this machine
_JOIN_SECONDS = 25

# By default Ray reports its use, and opens a socket toward a public DNS server to learn its own
# address. A driver that joins a cluster takes its address from the node that it runs on.
_AT_HOME = {"RAY_USAGE_STATS_ENABLED": "0", "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0"}

_LEAN = {
    "RAY_worker_niceness": "0",  # by default any other busy program starves the actors
    # Nobody reads these, and each idle actor spends time on them.
    "RAY_enable_metrics_collection": "0",
    "RAY_enable_timeline": "0",
    "RAY_event_stats": "0",
    "RAY_task_events_report_interval_ms": "0",
}

_IMPATIENT = {
    "RAY_NUM_REDIS_GET_RETRIES": "1",
    "RAY_py_gcs_connect_timeout_s": "3",
    "RAY_gcs_server_request_timeout_seconds": "5",
}
_TRIAL_JOIN = """
import sys, ray
try:
    ray.init(sys.argv[1])
except Exception as error:
    print(error.__cause__ or error)
    sys.exit(1)
"""


class _Connection:
    def __init__(self) -> None:
        self._lock = threading.RLock()
        self._users = 0
        self._address: str | None = None  # None unless etdist made the connection
        self._undo = ExitStack()
        self._is_inherited = False
        os.register_at_fork(after_in_child=self._disown)

    def enter(self, address: str | None) -> ModuleType:
        if self._is_inherited:
            raise ClusterError(
                "Ray cannot be used after a fork of a process that uses it; take the 'local' "
                "engine, or start this process with multiprocessing's 'spawn'"
            )
        with self._lock:
            ray = import_ray()
            if not ray.is_initialized():
                self._close()
                wanted = address or os.environ.get("RAY_ADDRESS") or _OWN
                self._undo.enter_context(_start(ray) if wanted == _OWN else _join(ray, wanted))
                self._address = wanted
                # A session left open must end while Python can still import.
                atexit.register(self._close)
            elif address and self._address not in (None, address):
                raise ClusterError(
                    f"cannot join Ray at {address!r} while another Device uses Ray at "
                    f"{self._address!r}; close that one first"
                )
            self._users += 1
            return ray

    def leave(self) -> None:
        with self._lock:
            self._users -= 1
            if not self._users:
                self._close()

    def _disown(self) -> None:
        """A forked child must not shut down its parent's Ray when it exits."""
        if self._users:
            self._is_inherited = True
            atexit.unregister(self._close)
            atexit.unregister(import_ray().shutdown)
            # Without Ray's threads, its destructors and its C++ exit handlers crash.
            modules = [each for name, each in sys.modules.items() if name.startswith("ray.")]
            kept = self, [list(vars(each).values()) for each in modules]
            ctypes.pythonapi.Py_IncRef(ctypes.py_object(kept))
            libc = ctypes.CDLL(None)
            libc.on_exit(libc._exit, None)

    def _close(self) -> None:
        atexit.unregister(self._close)
        self._address = None
        self._undo.close()


_connection = _Connection()


def import_ray() -> ModuleType:
    """Import Ray, and undo the environment variables that its import sets."""
    with _environment({}):
        import ray
    return ray


@contextmanager
def session(address: str | None = None) -> Iterator[ModuleType]:
    """Yield the `ray` module, connected, or raise ClusterError.

    A Ray that the application has initialised is used and left running. Otherwise the first user
    joins `address` or RAY_ADDRESS, or starts a Ray on loopback, and the last user undoes that.
    """
    ray = _connection.enter(address)
    try:
        yield ray
    finally:
        _connection.leave()


@contextmanager
def _start(ray: ModuleType) -> Iterator[None]:
    # Ray remembers the first token that it sees, but this one must serve only this instance.
    forget_token = ray._raylet.AuthenticationTokenLoader.instance().reset_cache
    with ExitStack() as undo:
        # A TemporaryDirectory would go when a forked child exits.
        home = tempfile.mkdtemp(prefix="etdist-ray-")
        undo.callback(shutil.rmtree, home, ignore_errors=True)
        forget_token()
        undo.callback(forget_token)
        # Without this file Ray asks the clouds' metadata addresses where it runs.
        Path(home, "ray_bootstrap_config.yaml").write_text("{}")
        variables = {
            **_LEAN,
            "HOME": home,
            "RAY_AUTH_TOKEN": os.environ.get("RAY_AUTH_TOKEN") or secrets.token_hex(),
            # Actors still need the user's packages and compiled code.
            "PYTHONUSERBASE": site.getuserbase(),
            "PYTHONPATH": os.pathsep.join(map(os.path.abspath, sys.path)),
        }
        with suppress(OSError):
            variables["XDG_CACHE_HOME"] = str(disk_cache.folder().parent)
        with _initialised(ray, _OWN, variables):
            yield


@contextmanager
def _join(ray: ModuleType, address: str) -> Iterator[None]:
    if "://" in address:
        raise ClusterError(
            f"cannot join Ray at {address!r}: give the head's HOST:PORT, on one of its nodes"
        )
    if obstacle := _try_joining(address):
        raise ClusterError(f"cannot join Ray at {address!r}: {obstacle}")
    # Else Ray ends this process a minute after the head is lost.
    with _initialised(ray, address, {"RAY_gcs_rpc_server_reconnect_timeout_s": str(1 << 30)}):
        yield


def _try_joining(address: str) -> str | None:
    """Say why joining fails. ray.init retries for minutes, so a child that can be ended tries."""
    try:
        trial = subprocess.run(
            [sys.executable, "-P", "-c", _TRIAL_JOIN, address],
            env={**os.environ, **_AT_HOME, **_IMPATIENT},
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            errors="replace",
            timeout=_JOIN_SECONDS,
            check=False,
        )
    except subprocess.TimeoutExpired:
        return f"no answer in {_JOIN_SECONDS} s"
    if trial.returncode == 0:
        return None
    reason = trial.stdout.strip() or trial.stderr.strip() or "Ray crashed"
    if "Failed to connect to GCS" in reason:  # a traceback follows
        return "no Ray head node answers there"
    return " ".join(reason.split())


@contextmanager
def _initialised(ray: ModuleType, address: str, variables: Mapping[str, str]) -> Iterator[None]:
    # Ray read these from the environment when it was imported, perhaps by the application.
    constants: dict[str, Any] = {"ENABLE_RAY_CLUSTER": False}
    if address == _OWN:
        constants["RAY_ENABLE_UV_RUN_RUNTIME_ENV"] = False  # it would copy the working directory
    outcome: Future[None] = Future()
    finished = threading.Event()

    def initialise() -> None:
        try:
            with (
                _environment({**_AT_HOME, **variables, "RAY_ADDRESS": address}),
                mock.patch.multiple(ray._private.ray_constants, **constants),
            ):
                ray.init(
                    address,
                    include_dashboard=False if address == _OWN else None,
                    # Else a noc.py in the working directory would hide ours from the actors.
                    job_config=ray.job_config.JobConfig(_client_job=address == _OWN),
                    log_to_driver=False,
                    logging_level=logging.CRITICAL,
                )
        except BaseException as error:
            outcome.set_exception(error)
        else:
            outcome.set_result(None)
        finished.wait()

    # Ray's processes die with the thread that started them, and the caller's may be short-lived.
    # Off the main thread, Ray also leaves the application's SIGTERM handler alone.
    with ExitStack() as undo:
        logger = logging.getLogger("ray")
        undo.callback(logger.setLevel, logger.level)
        # Even with log_to_driver off, Ray prints warnings about many actors on stdout.
        undo.enter_context(mock.patch.object(ray._private.worker, "_worker_logs_enabled", False))
        undo.callback(finished.set)
        threading.Thread(target=initialise, name="etdist-ray", daemon=True).start()
        undo.callback(ray.shutdown, wait_for_processes=True)
        undo.callback(outcome.exception)  # after Ctrl-C, let the start end before undoing it
        if error := outcome.exception():
            action = "start Ray" if address == _OWN else f"join Ray at {address!r}"
            raise ClusterError(f"cannot {action}: {error}") from error
        yield


@contextmanager
def _environment(variables: Mapping[str, str]) -> Iterator[None]:
    """Set variables for a while. What Ray sets meanwhile is undone too."""
    before = dict(os.environ)
    os.environ.update(variables)
    try:
        yield
    finally:
        for name in os.environ.keys() - before.keys():
            del os.environ[name]
        os.environ.update(before)
