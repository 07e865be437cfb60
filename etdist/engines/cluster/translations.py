"""Guest code is translated once for each kind of CPU, not once in each shire's process."""

from collections.abc import Callable
from contextlib import suppress
from typing import Any

import ray
from ray.exceptions import RayError

from etdist.engines import runtime
from etdist.engines.cluster.actor_pool import Actor

# A translator can be cut off from a shire while the driver still hears both.
PATIENCE_SECONDS = 60


class Translator(Actor):
    def __init__(self, compiled: runtime.Compiled) -> None:
        runtime.load(compiled)

    def obtain(self, key: str, make: Callable[[], bytes]) -> bytes:
        return runtime.cache().obtain(key, make)


class SharedCache:
    """This node's disk, and behind it the translator for its kind of CPU."""

    translator: Any = None

    def get(self, key: str) -> bytes | None:
        return runtime.cache().get(key)

    def obtain(self, key: str, make: Callable[[], bytes]) -> bytes:
        return runtime.cache().obtain(key, lambda: self._ask(key, make))

    def _ask(self, key: str, make: Callable[[], bytes]) -> bytes:
        if self.translator:
            with suppress(RayError):
                call = self.translator.obtain.remote(key, make)
                return bytes(ray.get(call, timeout=PATIENCE_SECONDS))
        self.translator = None
        return make()
