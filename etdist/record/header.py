"""A recording but for its memory, as plain values. Each is checked, since routines trust it."""

import dataclasses
from typing import Any, TypeVar

from etdist import configs
from etdist.elf import Elf
from etdist.errors import InputError
from etdist.firmware.layout import ARGUMENT_BYTES, HOST_MEMORY, Layout, spanned_harts
from etdist.host.values import MOST_WORD, whole_number
from etdist.jobs import schedules
from etdist.jobs.job import Job, LoadedElf
from etdist.jobs.recording import Leg, Recording
from memsys.addresses import DRAM_BASE, ESR_BASE, PAGE, SCP_BASE, USER_DRAM
from memsys.storage.store import NO_EXTENTS, Extents
from noc.noc import Schedule
from shires.shire import KernelEntry

T = TypeVar("T")


def describe(recording: Recording) -> dict[str, Any]:
    job = recording.job
    kernels = list({id(each.kernel): each.kernel for each in recording.jobs}.values())

    def start(each: Job) -> dict[str, Any]:
        return {"kernel": kernels.index(each.kernel), **_describe_launch(each, None)}

    legs = [{"starts": list(map(start, leg.starts)), "log": leg.log} for leg in recording.legs]
    shared = {
        "kernels": list(map(_describe_kernel, kernels)),
        "legs": legs,
        "number": recording.number,
    }
    alone = {"kernel": _describe_kernel(job.kernel), **_describe_launch(job, recording.legs[0].log)}
    return {
        "config": job.config.as_dict(),
        "buffers": list(job.buffers),
        "new_buffers": [span for span in job.buffers if span in job.new_buffers],
        **(shared if recording.is_shared else alone),
    }


def _describe_kernel(kernel: LoadedElf) -> dict[str, Any]:
    name = kernel.elf.name.encode(errors="replace").decode()
    return {"name": name, "elf": kernel.elf.data, "start": kernel.start}


def _describe_launch(job: Job, log: bytes | None) -> dict[str, Any]:
    schedule = job.schedule
    return {
        "entry": dataclasses.asdict(job.entry),
        "max_instructions": job.max_instructions,
        "schedule": {
            "seed": schedule.seed,
            "windows": [[node, *window] for node, window in schedule.windows.items()],
            "first_cycle": schedule.first_cycle,
            "log": log,
            "is_timed": schedule.is_timed,
        },
    }


def read_config(header: object) -> configs.Config:
    try:
        return configs.from_dict(field(header, "config", dict))
    except configs.ConfigError as error:
        raise InputError(f"its config: {error}") from None


def count_legs(header: dict[str, Any]) -> int:
    return len(field(header, "legs", list)) if "legs" in header else 1


def read_recording(header: dict[str, Any], memories: dict[int, Extents]) -> Recording:
    """By leg, `memories` has the first one's memory, and what the host wrote before the others."""
    config, memory = read_config(header), memories.get(0, NO_EXTENTS)
    end = Layout(config).host_memory_end
    if "legs" in header:
        recording = _shared(header, config, memories)
    else:
        job, log = _launch(header, config, _kernel(field(header, "kernel", dict), end))
        recording = Recording(memory, (Leg((job,), log),))
    buffers = _buffers(_rows(header, "buffers", 2), recording.job.kernel, end)
    new_buffers = _buffers(_rows(header, "new_buffers", 2), recording.job.kernel, end)
    return recording.with_jobs(
        buffers=dict.fromkeys(buffers, ""), new_buffers=frozenset(new_buffers)
    )


def _shared(header: object, config: configs.Config, memories: dict[int, Extents]) -> Recording:
    end = Layout(config).host_memory_end
    kernels = [_kernel(each, end) for each in field(header, "kernels", list)]

    def start(table: dict[str, Any]) -> Job:
        job, _ = _launch(table, config, kernels[_number(table, "kernel", 0, len(kernels) - 1)])
        if job.schedule.is_timed:
            raise InputError("a timed launch cannot share the chip")
        return job

    legs = tuple(
        Leg(
            tuple(map(start, field(table, "starts", list))),
            field(table, "log", bytes),
            memories.get(number, NO_EXTENTS) if number else NO_EXTENTS,
        )
        for number, table in enumerate(field(header, "legs", list))
    )
    number = _number(header, "number", 0, sum(len(leg.starts) for leg in legs) - 1)
    return Recording(memories.get(0, NO_EXTENTS), legs, number)


def _launch(
    table: dict[str, Any], config: configs.Config, kernel: LoadedElf
) -> tuple[Job, bytes | None]:
    """The job, and its log."""
    entry = _entry(field(table, "entry", dict), config, kernel)
    schedule = _schedule(field(table, "schedule", dict))
    schedules.check(schedule, entry.shire_mask)
    limit = table.get("max_instructions")
    if limit is not None:
        limit = whole_number("max_instructions", limit, 1, MOST_WORD)
    return Job(config, kernel, entry, dataclasses.replace(schedule, log=None), limit), schedule.log


def field(table: object, key: str, kind: type[T]) -> T:
    value = table.get(key) if isinstance(table, dict) else None
    if type(value) is not kind:
        raise InputError(f"its {key!r} is missing, or of the wrong type")
    return value


def _number(table: object, key: str, least: int, most: int) -> int:
    return whole_number(key, field(table, key, int), least, most)


def _rows(table: object, key: str, width: int) -> list[list[int]]:
    rows = field(table, key, list)
    if not all(type(row) is list and list(map(type, row)) == [int] * width for row in rows):
        raise InputError(f"its {key!r} are not rows of {width} numbers")
    return rows


def _kernel(table: object, end: int) -> LoadedElf:
    elf = Elf.parse(field(table, "elf", bytes), field(table, "name", str))
    kernel = LoadedElf(elf, _number(table, "start", HOST_MEMORY, end - elf.size))
    if kernel.shift % PAGE:
        raise InputError(f"its kernel cannot lie at {kernel.start:#x}")
    return kernel


def _entry(table: object, config: configs.Config, kernel: LoadedElf) -> KernelEntry:
    pc, dram_end = kernel.elf.entry + kernel.shift, DRAM_BASE + config.dram_bytes
    mask = _number(table, "shire_mask", 1, (1 << config.shires) - 1)
    harts = spanned_harts(mask)
    each = _number(table, "stack_bytes", 1, (dram_end - USER_DRAM) // len(harts))
    top = _number(table, "stack_top", USER_DRAM + each * harts.stop, dram_end + each * harts.start)
    return KernelEntry(
        pc=_number(table, "pc", pc, pc),
        arguments=_number(table, "arguments", USER_DRAM, dram_end - ARGUMENT_BYTES),
        environment=_number(table, "environment", SCP_BASE, ESR_BASE - 1),
        shire_mask=mask,
        stack_top=top,
        stack_bytes=each,
    )


def _schedule(table: dict[str, Any]) -> Schedule:
    return Schedule(
        seed=table.get("seed"),
        windows={node: (first, last) for node, first, last in _rows(table, "windows", 3)},
        log=table.get("log"),
        first_cycle=field(table, "first_cycle", int),
        is_timed=table.get("is_timed") is True,
    )


def _buffers(rows: list[list[int]], kernel: LoadedElf, end: int) -> tuple[tuple[int, int], ...]:
    free = HOST_MEMORY
    for address, nbytes in sorted([*rows, [kernel.start, kernel.elf.size]]):
        if not free <= address <= address + nbytes <= end:
            raise InputError(f"no buffer can have {nbytes:,} bytes at {address:#x}")
        free = address + nbytes
    return tuple((address, nbytes) for address, nbytes in rows)
