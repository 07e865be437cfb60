"""Uses of a Ray session that need a process of their own: `python THIS_FILE NAME`."""

import os
import signal
import subprocess
import sys
import threading
from contextlib import ExitStack

import platformdirs
import pytest

from etdist.engines.ray_session import session
from etdist.errors import ClusterError

NEVER_CLOSED = ExitStack()


class Actor:
    def describe(self):
        return os.getpid(), platformdirs.user_cache_dir("etdist")


def use(ray, actors):
    handles = [ray.remote(num_cpus=0)(Actor).remote() for _ in range(actors)]
    pids, caches = zip(*ray.get([handle.describe.remote() for handle in handles]), strict=True)
    assert len(set(pids)) == actors
    assert set(caches) == {platformdirs.user_cache_dir("etdist")}


def process_state():
    return dict(os.environ), signal.getsignal(signal.SIGTERM)


def own():
    before = process_state()
    first_user = ExitStack()
    opener = threading.Thread(target=first_user.enter_context, args=[session(None)])
    opener.start()
    opener.join()
    with session(None) as ray:
        first_user.close()
        assert process_state() == before
        use(ray, actors=9)  # Ray warns from four actors per core on
        with pytest.raises(ClusterError, match="another Device"), session("127.0.0.1:1"):
            pass
    assert not ray.is_initialized()
    assert process_state() == before
    use(NEVER_CLOSED.enter_context(session(None)), actors=1)


def shared():
    import ray  # before etdist can set anything

    os.environ["RAY_AUTH_TOKEN"] = "known to both processes"
    with session(None):
        address = ray.get_runtime_context().gcs_address
        environment = {**os.environ, "RAY_ADDRESS": address}
        subprocess.run([sys.executable, __file__, "guest"], env=environment, check=True)
        use(ray, actors=1)


def guest():
    address, before = os.environ["RAY_ADDRESS"], process_state()
    with session(None) as ray:
        assert ray.get_runtime_context().gcs_address == address
        use(ray, actors=1)
    assert not ray.is_initialized()
    assert process_state() == before

    ray._private.ray_constants.ENABLE_RAY_CLUSTER = False  # the application stays at home too
    ray.init(address, logging_level="critical")
    with session("127.0.0.1:1"):
        pass
    assert ray.is_initialized()


def absent():
    os.environ["RAY_AUTH_TOKEN"] = "any"
    for address, cause in [
        ("127.0.0.1:1", "no Ray head node"),
        ("no port", "Invalid address"),
        ("ray://127.0.0.1:1", "HOST:PORT"),
    ]:
        message = f"cannot join Ray at '{address}': .*{cause}"
        with pytest.raises(ClusterError, match=message), session(address):
            pass


if __name__ == "__main__":
    globals()[sys.argv[1]]()
