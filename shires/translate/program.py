"""A kernel's code, translated region by region as harts reach it, and again once it is hot."""

from __future__ import annotations

import ctypes
import functools
import hashlib
import threading
from collections.abc import Callable, Hashable, Sequence
from typing import Literal, Protocol

import numpy as np

from memsys.ports import GUARDED
from memsys.state import TICKS
from noc.config import Config
from noc.native import jit
from noc.native.routines import ROUTINES
from noc.native.structs import WORD, Bytes, Words, pointer_to, reserve, size_of
from shires import state
from shires.calls import call_table
from shires.translate import features
from shires.translate.emitter import TranslationOptions
from shires.translate.frames import RuleTable, pack_rules
from shires.translate.function import SYMBOL, translate
from shires.translate.regions import Region, Text
from shires.translate.timing import costs_in_code
from shires.turns import MODES, mode_of_code

Optimise = Literal["hot", "never", "always"]

# A region is optimised once it has run this many instructions for each one that it holds.
HOT = 20_000
PASSES = ("sroa", "instruction_combine", "simplify_cfg")


class Cache(Hashable, Protocol):
    def get(self, key: str) -> bytes | None: ...

    def obtain(self, key: str, make: Callable[[], bytes]) -> bytes:
        """`make` can be pickled, and run in another process."""


def _compile(text: Text, region: Region, options: TranslationOptions) -> bytes:
    return jit.compile_modules([translate(text, region, options)], 2 * options.is_optimised, PASSES)


class Program:
    is_probed = False

    def __init__(
        self,
        sections: Sequence[tuple[int, bytes]],
        cache: Cache,
        optimise: Optimise = "hot",
        timed_chip: Config | None = None,
        guarded: Sequence[tuple[int, int]] = (),
        is_checked: bool = False,
    ) -> None:
        """A store into a span of `guarded`, an address and a size, ends the hart."""
        self.text = Text(sorted(sections))
        self._cache, self._optimise, self._timed_chip = cache, optimise, timed_chip
        self._tracks_flags = features.reads_flags(self.text)
        self._has_transfers = features.has_transfers(self.text)
        self._is_checked = is_checked
        self._has_tensor_work = is_checked and features.has_tensor_work(self.text)
        costs = timed_chip and costs_in_code(timed_chip)
        self._digest = hashlib.sha256(repr((self.text.sections, costs)).encode()).hexdigest()
        self._lock = threading.Lock()
        self._failure: BaseException | None = None
        self._libraries: list[jit.Library] = []
        self._sources: dict[
            int, tuple[Region, int]
        ] = {}  # for each cold region, its source and mode
        self._states: list[ctypes.Array[ctypes.c_char]] = []

        start = min(address for address, _ in sections) & -2
        nbytes = max(address + len(data) for address, data in sections) - start + 1 & -2
        self._is_code = np.zeros(nbytes, np.uint8)
        for address, data in sections:
            self._is_code[address - start :][: len(data)] = 1
        for address, size in guarded:
            span = self._is_code[max(address - start, 0) : max(address + size - start, 0)]
            span[span != 0] = GUARDED
        self._regions = reserve(MODES * nbytes // 2 * WORD).view(np.int64)
        self._callback = ctypes.CFUNCTYPE(ctypes.c_int64, ctypes.c_int64)(self._serve)
        self.code = code = state.TranslatedCode(self._new(size_of(state.TranslatedCode)))
        code.start, code.nbytes, code.tracks_flags = start, nbytes, self._tracks_flags
        code.is_code, code.regions = (
            Bytes(pointer_to(self._is_code)),
            Words(pointer_to(self._regions)),
        )
        code.translate = ctypes.cast(self._callback, ctypes.c_void_p).value or 0
        make_rules = functools.partial(pack_rules, self.text)
        self.rules = RuleTable(cache.obtain(f"{self._digest}-frames", make_rules))
        code.frame_rules, code.calls = pointer_to(self.rules.words), Words(pointer_to(call_table()))

    def raise_failure(self) -> None:
        """What went wrong in a translation cannot be raised through compiled code, so it waits."""
        failure, self._failure = self._failure, None
        if failure:
            raise failure

    def _new(self, nbytes: int) -> int:
        self._states.append(ctypes.create_string_buffer(nbytes))
        return ctypes.addressof(self._states[-1])

    def _serve(self, pointer: int) -> int:
        try:
            hart = state.HartState(pointer)
            if not hart.hot_region.pointer:
                with self._lock:
                    self._add_region(hart.port.pc, mode_of_code(hart))
            elif source := self._sources.pop(hart.hot_region.pointer, None):
                # Other threads go on with the cold code meanwhile.
                hart.hot_region.code = self._link(self._object(*source, is_optimised=True))
        except BaseException as failure:
            self._failure = failure
            return 0
        return 1

    def _add_region(self, pc: int, mode: int) -> None:
        regions, start = self._regions.reshape(MODES, -1)[mode], self.code.start
        if regions[pc - start >> 1]:
            return
        source = self.text.region_at(pc, has_all_lanes=bool(mode & 1))
        region = state.CompiledRegion(self._new(size_of(state.CompiledRegion)))
        object_code = None
        if self._optimise == "hot":
            object_code = self._cache.get(self._key(source, self._options(mode, True)))
        if not object_code:
            object_code = self._object(source, mode, is_optimised=self._optimise == "always")
            if self._optimise == "hot":
                region.ticks_until_hot = HOT * TICKS * len(source.instructions)
                self._sources[region.pointer] = source, mode
        region.code = self._link(object_code)
        entries = (source if mode & 1 else source.for_any_lanes()).entries
        regions[[entry - start >> 1 for entry in entries]] = region.pointer

    def _options(self, mode: int, is_optimised: bool) -> TranslationOptions:
        """Cold code serves any lanes, so that it is compiled only once."""
        return TranslationOptions(
            mode >> 1,
            is_optimised,
            self._tracks_flags,
            self._has_transfers,
            self._timed_chip,
            self.is_probed,
            is_checked=self._is_checked,
            has_tensor_work=self._has_tensor_work,
            has_all_lanes=is_optimised and bool(mode & 1),
        )

    def _key(self, region: Region, options: TranslationOptions) -> str:
        kind = f"{options.is_optimised:d}{options.is_probed:d}{options.has_all_lanes:d}"
        kind += "c" * options.is_checked
        return (
            f"{self._digest}-{region.entries[0]:x}-{len(region.instructions)}-{options.frm}-{kind}"
        )

    def _object(self, region: Region, mode: int, *, is_optimised: bool) -> bytes:
        options = self._options(mode, is_optimised)
        source = region if options.has_all_lanes else region.for_any_lanes()
        make = functools.partial(_compile, Text(self.text.sections), source, options)
        return self._cache.obtain(self._key(region, options), make)

    def _link(self, object_code: bytes) -> int:
        routines = {
            symbol: routine.pointer
            for symbol, routine in ROUTINES.items()
            if routine.pointer and symbol.encode() in object_code
        }
        self._libraries.append(library := jit.link(object_code, [SYMBOL], routines))
        return int(library[SYMBOL])
