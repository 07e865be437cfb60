"""Joins the recordings of a program's launches with what the host wrote between them."""

from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from operator import itemgetter

from etdist.driver.commands import Command
from etdist.driver.dispatcher import Dispatcher
from etdist.driver.launch import Launch
from etdist.driver.memory import Transfer
from etdist.driver.run import Run
from etdist.driver.session import Session
from etdist.errors import InputError
from etdist.jobs.edits import Edit
from etdist.jobs.recording import Leg, Recording
from memsys.addresses import place_of
from memsys.storage.store import NO_EXTENTS, Bytes

# A program that is not asked to record keeps no more than this.
MOST_LAUNCHES, MOST_BYTES = 1000, 256 << 20
EDIT_BYTES = BUFFER_BYTES = 64  # about what Python needs for each
TOO_LONG = (
    f"this program had more than {MOST_LAUNCHES:,} launches or {MOST_BYTES >> 20} MB of copies and "
    "schedules, so it was not recorded; pass record=True to watch()"
)
BROKEN_OFF = "the chip was given up in the middle of this program, so its record has a gap"


class Recorder:
    """It begins with the program's first launch, and then takes in other launches too."""

    def __init__(
        self, dispatcher: Dispatcher, covers: Callable[[Command], bool], *, is_bounded: bool
    ) -> None:
        self._dispatcher, self._covers, self._is_bounded = dispatcher, covers, is_bounded
        self.why_lost: str | None = None
        self._forget()

    def _forget(self) -> None:
        self._memory, self._legs, self._program = NO_EXTENTS, list[Leg](), list[int]()
        self._edits = defaultdict[int, list[Edit]](list)  # by the leg that they come before
        self._blobs: dict[bytes, bytes] = {}  # the firmware writes the same again and again
        self._session: Session | None = None
        self._first_leg = self._first_job = 0  # of that session
        self._first_edited = 0  # earlier legs keep their `writes`
        self._jobs = self._nbytes = 0

    def recording(self) -> Recording:
        if self.why_lost:
            raise InputError(self.why_lost)
        if not self._program:
            raise InputError("this program has no launch")
        return Recording(self._memory, tuple(self._legs), self._program[-1], tuple(self._program))

    def on_edit(self, place: int, nbytes: int, data: Bytes | None) -> None:
        if not self._is_recording():
            return
        if self._is_bounded and data is not None and nbytes > MOST_BYTES:
            self._lose(TOO_LONG)
            return
        source = None if data is None else self._blob(data.tobytes())
        self._edits[self._next_leg()].append(Edit(place, nbytes, source))
        self._count(EDIT_BYTES)

    def on_copy(self, source: Transfer) -> None:
        """The last edit had these bytes, which may be others in another order."""
        if self._is_recording():
            edits = self._edits[self._next_leg()]
            copied, edits[-1] = edits[-1], edits[-1]._replace(source=place_of(source.address))
            if self._blobs and next(reversed(self._blobs)) is copied.source:
                self._nbytes -= len(self._blobs.popitem()[0])

    def on_run(self, launch: Launch, run: Run) -> None:
        if not self._is_recording():
            return
        if not self._legs:
            self._begin(run.recording)
        for leg in run.recording.legs[len(self._legs) - self._first_leg :]:
            edits = tuple(self._edits.pop(len(self._legs), ()))
            if len(self._legs) >= self._first_edited:
                leg = replace(leg, writes=NO_EXTENTS, edits=edits)
            self._legs.append(leg)
            self._jobs += len(leg.starts)
            self._nbytes += len(leg.log or b"")
            for job in leg.starts:
                self._nbytes += len(job.l3 or b"") + len(job.arguments)
                self._nbytes += BUFFER_BYTES * len(job.buffers)
        if self._covers(launch):
            self._program.append(self._first_job + run.recording.number)
        self._count(0)

    def close(self) -> None:
        """The program no longer keeps its Device's memory alive."""
        self._edits.clear()
        self._blobs.clear()
        self._session = None
        del self._dispatcher, self._covers

    def _begin(self, recording: Recording) -> None:
        """Edits are known only from the start of the first launch that is covered."""
        covered = {each.job for each in self._dispatcher.running if self._covers(each)}
        starts = (n for n, leg in enumerate(recording.legs) if covered.intersection(leg.starts))
        self._memory, self._first_edited = recording.memory, next(starts) + 1

    def _is_recording(self) -> bool:
        session = self._dispatcher.session
        if self._session and session is not self._session:
            if self._next_leg() != len(self._legs):
                self._lose(BROKEN_OFF)
            self._first_leg, self._first_job = len(self._legs), self._jobs
        has_begun = bool(self._legs) or any(map(self._covers, self._dispatcher.running))
        self._session = session if has_begun and not self.why_lost else None
        return bool(self._session)

    def _next_leg(self) -> int:
        assert self._session
        return self._first_leg + len(self._session.legs)

    def _blob(self, data: bytes) -> bytes:
        if data not in self._blobs:
            self._nbytes += len(data)
        return self._blobs.setdefault(data, data)

    def _count(self, nbytes: int) -> None:
        self._nbytes += nbytes
        if self._is_bounded and (self._nbytes > MOST_BYTES or len(self._program) > MOST_LAUNCHES):
            self._lose(TOO_LONG)

    def _lose(self, why: str) -> None:
        self.why_lost = why
        self._forget()


def join_cards(recorders: Mapping[int, Recorder], cards: Sequence[int]) -> Recording:
    """One recording of all cards, whose launches ended on `cards` in that order.

    What came from another card was recorded as bytes. So the cards can take turns, a session each.
    """
    cards = list(cards)
    parts = {card: recorders[card].recording() for card in sorted({*cards} or recorders)}
    if len(recorders) == 1:
        return next(iter(parts.values()))
    unlisted = {card: iter(part.program) for card, part in parts.items()}
    program = [parts[card].jobs[next(unlisted[card])] for card in cards]
    ranks = {job: rank for rank, job in enumerate(program)}
    sessions: list[tuple[int, list[Leg]]] = []
    for card, part in parts.items():
        rank = 0
        for leg in replace(part.legs[0], writes=part.memory), *part.legs[1:]:
            if not leg.resumes:
                rank = max(rank, ranks.get(leg.starts[0], 0))
                sessions.append((rank, []))
            sessions[-1][1].append(replace(leg, card=card))
    first, *rest = (leg for _, legs in sorted(sessions, key=itemgetter(0)) for leg in legs)
    whole = Recording(first.writes, (replace(first, writes=NO_EXTENTS), *rest))
    numbers = {job: number for number, job in enumerate(whole.jobs)}
    return replace(
        whole, number=numbers[program[-1]], program=tuple(map(numbers.__getitem__, program))
    )
