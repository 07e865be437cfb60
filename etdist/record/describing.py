"""A recording but for its memory, as the plain values of a record's header."""

import dataclasses
import itertools
from enum import IntEnum
from typing import Any

from etdist.jobs.edits import Edit
from etdist.jobs.job import Job, Span
from etdist.jobs.labels import NUMBER_KINDS, Label
from etdist.jobs.ledger import Ledger
from etdist.jobs.recording import Leg, Recording
from etdist.record.fields import as_unicode


class EditKind(IntEnum):
    ZEROS = 0
    BLOB = 1
    COPY = 2


def describe(recording: Recording, ledger: Ledger | None) -> tuple[dict[str, Any], list[bytes]]:
    """The header, and the blobs that it refers to by number."""
    writer = _RecordingWriter()
    legs = list(map(writer.leg, recording.legs))
    header = {
        "config": recording.job.config.as_dict(),
        "kernels": [
            {"name": as_unicode(name), "elf": elf, "start": start}
            for name, elf, start in writer.kernels
        ],
        "legs": legs,
        "number": recording.number,
        "program": recording.program,
        "blobs": list(map(len, writer.blobs)),
    }
    if ledger:
        names = list(map(as_unicode, ledger.names))
        header["ledger"] = {"rows": bytes(ledger.rows), "names": names, "seconds": ledger.seconds}
    return header, list(writer.blobs)


class _RecordingWriter:
    """Whatever comes up again is written once."""

    def __init__(self) -> None:
        self.kernels: dict[tuple[str, bytes, int], int] = {}
        self.blobs: dict[bytes, int] = {}
        self._buffers: dict[Span, Label] = {}  # of the last job

    def leg(self, leg: Leg) -> dict[str, Any]:
        return {
            "starts": list(map(self._job, leg.starts)),
            "resumes": [[job.entry.shire_mask, retired] for job, retired in leg.resumes],
            "edits": list(map(self._edit, leg.edits)),
            "log": leg.log,
            "card": leg.card,
        }

    def _blob(self, data: bytes) -> int:
        return self.blobs.setdefault(data, len(self.blobs))

    def _edit(self, edit: Edit) -> list[int]:
        place, nbytes, source = edit
        if isinstance(source, bytes):
            return [place, nbytes, EditKind.BLOB, self._blob(source)]
        return [place, nbytes, EditKind.ZEROS if source is None else EditKind.COPY, source or 0]

    def _job(self, job: Job) -> dict[str, Any]:
        schedule, kernel = (
            job.schedule,
            (job.kernel.elf.name, job.kernel.elf.data, job.kernel.start),
        )
        return {
            "kernel": self.kernels.setdefault(kernel, len(self.kernels)),
            "entry": dataclasses.asdict(job.entry),
            "max_instructions": job.max_instructions,
            "schedule": {
                "seed": schedule.seed,
                "windows": [[node, *window] for node, window in schedule.windows.items()],
                "first_cycle": schedule.first_cycle,
                "is_timed": schedule.is_timed,
            },
            **self._buffer_changes(job.buffers),
            "blanks": job.blanks,
            "new_buffers": [span for span in job.buffers if span in job.new_buffers],
            "arguments": job.arguments,
            "l3": None if job.l3 is None else self._blob(job.l3),
        }

    def _buffer_changes(self, buffers: dict[Span, Label]) -> dict[str, Any]:
        """A buffer that was freed and then made again comes last, as its number says."""
        earlier, self._buffers = self._buffers, buffers
        ahead = iter(earlier.items())
        kept = dict(itertools.takewhile(lambda buffer: buffer in ahead, buffers.items()))
        made = {span: label for span, label in buffers.items() if span not in kept}
        return {
            "freed": [span for span in earlier if span not in kept],
            "made": [[*span, as_unicode(label.name)] for span, label in made.items()],
            "types": [
                [address, dtype.str, list(shape)]
                for (address, _), (_, dtype, shape) in made.items()
                if dtype is not None and dtype.kind in NUMBER_KINDS
            ],
        }
