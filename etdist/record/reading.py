"""Turns a record's header into a recording. Each value is checked, since routines trust it."""

import math
from typing import Any

import numpy as np

from etdist import configs
from etdist.elf import Elf
from etdist.errors import InputError
from etdist.firmware.layout import HOST_MEMORY, Layout, spanned_harts
from etdist.host.values import MOST_WORD, as_dtype, as_shape, whole_number
from etdist.jobs import schedules
from etdist.jobs.edits import Edit
from etdist.jobs.job import Job, LoadedElf, Span
from etdist.jobs.labels import Label
from etdist.jobs.ledger import ROW, Activity, Ledger, LedgerRow
from etdist.jobs.recording import MOST_CARDS, Leg, Recording
from etdist.record.describing import EditKind
from etdist.record.fields import counts, field, item, number, rows
from memsys.addresses import DRAM_BASE, DRAM_PLACE, ESR_BASE, SCP_BASE, USER_DRAM
from memsys.storage.store import NO_EXTENTS, Extents
from noc.noc import Schedule
from shires.shire import KernelEntry


def read_config(header: object) -> configs.Config:
    try:
        return configs.from_dict(field(header, "config", dict))
    except configs.ConfigError as error:
        raise InputError(f"its config: {error}") from None


def read_ledger(header: dict[str, Any], recording: Recording) -> Ledger | None:
    if "ledger" not in header:
        return None
    table, ledger = field(header, "ledger", dict), Ledger()
    packed, names = field(table, "rows", bytes), field(table, "names", list)
    if len(packed) % ROW.size or not all(type(name) is str for name in names):
        raise InputError("its ledger is not a list of rows")
    for activity, stream, name, *rest in ROW.iter_unpack(packed):
        if activity > max(Activity) or not all(0 <= value < math.inf for value in rest):
            raise InputError("its ledger has an impossible row")
        ledger.add(LedgerRow(activity, stream, item(names, name, "name"), *rest))
    if ledger.launch_count != len(recording.program):
        raise InputError("its ledger lists other launches")
    ledger.seconds = None if table.get("seconds") is None else field(table, "seconds", float)
    return ledger


class RecordingReader:
    def __init__(self, header: dict[str, Any], config: configs.Config, blobs: list[bytes]) -> None:
        self._header, self._config, self._blobs = header, config, blobs
        self._dram_end = DRAM_BASE + config.dram_bytes
        self._kernels = list(map(self._kernel, field(header, "kernels", list)))
        self._buffers: dict[Span, Label] = {}  # of the last job
        self._running: dict[int, Job] = {}  # in the last leg, by shire mask

    def read(self, memories: dict[int, Extents]) -> Recording:
        """By leg, `memories` has the first one's memory, and the `writes` of the others."""
        legs = tuple(
            self._leg(table, memories.get(index, NO_EXTENTS) if index else NO_EXTENTS)
            for index, table in enumerate(field(self._header, "legs", list))
        )
        count, program = sum(len(leg.starts) for leg in legs), counts(self._header, "program")
        if len(set(program)) < len(program) or max(program, default=0) >= count:
            raise InputError("its program lists launches that it lacks")
        subject = number(self._header, "number", 0, count - 1)
        return Recording(memories.get(0, NO_EXTENTS), legs, subject, tuple(program))

    def _leg(self, table: dict[str, Any], writes: Extents) -> Leg:
        starts, resumes = tuple(map(self._job, field(table, "starts", list))), []
        for mask, retired in rows(table, "resumes", int, int):
            if mask not in self._running:
                raise InputError(f"no launch can go on with the shires {mask:#x}")
            resumes.append((self._running.pop(mask), retired))
        edits = tuple(self._edit(*row) for row in rows(table, "edits", int, int, int, int))
        card = number(table, "card", 0, MOST_CARDS - 1) if "card" in table else 0
        leg = Leg(starts, table.get("log"), writes, edits, tuple(resumes), card)
        if not leg.jobs:
            raise InputError("it has a leg with no launch")
        if leg.log is not None:
            schedules.check_log(leg.log, leg.shire_mask)
        self._running = {job.entry.shire_mask: job for job in leg.jobs}
        return leg

    def _edit(self, place: int, nbytes: int, kind: int, source: int) -> Edit:
        for start in (place, source) if kind == EditKind.COPY else (place,):
            if not 0 <= start <= start + nbytes <= DRAM_PLACE + self._config.dram_bytes:
                raise InputError("the host writes outside the chip's memory")
        if kind == EditKind.BLOB and len(blob := item(self._blobs, source, "blob")) == nbytes:
            return Edit(place, nbytes, blob)
        if kind in (EditKind.ZEROS, EditKind.COPY):
            return Edit(place, nbytes, source if kind == EditKind.COPY else None)
        raise InputError("it has an impossible edit")

    def _job(self, table: dict[str, Any]) -> Job:
        kernel = item(self._kernels, field(table, "kernel", int), "kernel")
        entry = self._entry(field(table, "entry", dict), kernel)
        schedule = _schedule(field(table, "schedule", dict))
        schedules.check(schedule, entry.shire_mask)
        limit = table.get("max_instructions")
        if limit is not None:
            limit = whole_number("max_instructions", limit, 1, MOST_WORD)
        self._change_buffers(rows(table, "freed", int, int), _made_buffers(table))
        new_buffers = frozenset(rows(table, "new_buffers", int, int))
        if not new_buffers <= self._buffers.keys():
            raise InputError("one of its new buffers is no buffer")
        l3 = None if table.get("l3") is None else item(self._blobs, table["l3"], "blob")
        arguments = field(table, "arguments", bytes) if "arguments" in table else b""
        memory = self._buffers, new_buffers, l3, arguments, self._blanks(table)
        return Job(self._config, kernel, entry, schedule, limit, *memory)

    def _blanks(self, table: dict[str, Any]) -> bytes | None:
        if table.get("blanks") is None:
            return None
        blob = field(table, "blanks", bytes)
        flips = np.frombuffer(blob, np.int64, len(blob) // 8)
        end = DRAM_PLACE + self._config.dram_bytes
        steps = np.diff(np.clip(flips, -1, end + 1), prepend=0, append=end)
        if len(blob) % 16 or (steps < 0).any():
            raise InputError("its blanks are not in the chip's memory")
        return blob

    def _change_buffers(self, freed: list[Span], made: dict[Span, Label]) -> None:
        if not freed and not made:
            return
        gone, free, end = set(freed), HOST_MEMORY, Layout(self._config).host_memory_end
        self._buffers = {span: each for span, each in self._buffers.items() if span not in gone}
        self._buffers |= made
        for address, nbytes in sorted(self._buffers):
            if not free <= address <= address + nbytes <= end:
                raise InputError(f"no buffer can have {nbytes:,} bytes at {address:#x}")
            free = address + nbytes

    def _kernel(self, table: object) -> LoadedElf:
        elf = Elf.parse(field(table, "elf", bytes), field(table, "name", str))
        kernel = LoadedElf(elf, number(table, "start", USER_DRAM, self._dram_end - elf.size))
        if kernel.shift % 2:
            raise InputError(f"its kernel cannot lie at {kernel.start:#x}")
        return kernel

    def _entry(self, table: object, kernel: LoadedElf) -> KernelEntry:
        pc, end = kernel.elf.entry + kernel.shift, self._dram_end
        mask = number(table, "shire_mask", 1, (1 << self._config.shires) - 1)
        harts = spanned_harts(mask)
        each = number(table, "stack_bytes", 1, (end - USER_DRAM) // len(harts))
        top = number(table, "stack_top", USER_DRAM + each * harts.stop, end + each * harts.start)
        return KernelEntry(
            pc=number(table, "pc", pc, pc),
            arguments=field(table, "arguments", int) and number(table, "arguments", SCP_BASE, end),
            environment=number(table, "environment", SCP_BASE, ESR_BASE - 1),
            shire_mask=mask,
            stack_top=top,
            stack_bytes=each,
        )


def _made_buffers(table: dict[str, Any]) -> dict[Span, Label]:
    types = {
        address: rest for address, *rest in rows({"types": [], **table}, "types", int, str, list)
    }
    made = {}
    for address, nbytes, name in rows(table, "made", int, int, str):
        label = Label(name)
        if address in types:
            code, sizes = types[address]
            label = Label(name, dtype := as_dtype(code), as_shape(sizes, has_dtype=True))
            if math.prod(label.shape) * dtype.itemsize != nbytes:
                raise InputError(f"the type of the buffer at {address:#x} does not fit its size")
        made[address, nbytes] = label
    return made


def _schedule(table: dict[str, Any]) -> Schedule:
    return Schedule(
        seed=table.get("seed"),
        windows={node: (first, last) for node, first, last in rows(table, "windows", *[int] * 3)},
        first_cycle=field(table, "first_cycle", int),
        is_timed=table.get("is_timed") is True,
    )
