"""What `etdist exec` shows and saves of a program: as each launch ends, and at the end."""

from dataclasses import asdict
from pathlib import Path
from weakref import WeakKeyDictionary

from etdist.api.program import WatchedProgram
from etdist.card.tools import Admission, Selection
from etdist.cli.checking import Checking
from etdist.cli.replay import keep_program, keep_record
from etdist.cli.terminal import remark, show, show_prints
from etdist.cli.views import Views
from etdist.driver.run import Run
from etdist.errors import Deadlock, InputError, KernelError
from etdist.views.program_profile import ProgramProfile

# A record has all of a card's memory, so a program that keeps failing could fill the disk.
MOST_RECORDS = MOST_TIMELINES = 10
MOST_EXPLAINED = 100
NOT_SAVED = "this launch was not saved; run the program again with --record FILE"


class Output:
    def __init__(
        self, selection: Selection, checking: Checking, views: Views, record: Path | None
    ) -> None:
        self._selection, self._checking, self._views = selection, checking, views
        self._record, self._profile = record, ProgramProfile()
        self.program: WatchedProgram | None = None  # if any tool needs one
        self._explained: set[object] = set()
        self._commands = WeakKeyDictionary[Run, str]()  # that replay the saved launches
        self._failures = self._findings = self._timelines = self._records = 0

    def launched(
        self, admission: Admission, run: Run, failure: KernelError | None, was_aborted: bool
    ) -> None:
        show_prints(run.prints, remark)
        if failure:
            self._explain(admission.number, run, failure, was_aborted)
        self._keep_findings()
        if admission.is_selected and any(self._views):
            self._view(admission.number, run)

    def _explain(self, number: int, run: Run, failure: KernelError, was_aborted: bool) -> None:
        """A kernel that fails in the same way again gets one line."""
        name, self._failures = run.job.kernel.elf.name, self._failures + 1
        head = f"etdist: launch {number:,} ({name}) {'was aborted' if was_aborted else 'failed'}"
        key = name, type(failure), getattr(failure, "location", None)
        if key not in self._explained:
            self._explained.add(key)
            notes = list(getattr(failure, "__notes__", []))
            if isinstance(failure, Deadlock):
                notes.append("if the program would still have woken it, raise --patience")
            notes.append(f"replay: {self._keep(run)}")
            remark("\n".join([f"{head}: {failure}", *notes]))
        elif self._failures <= MOST_EXPLAINED:
            remark(f"{head}: {str(failure).splitlines()[0]}")

    def _keep(self, run: Run | None) -> str:
        """Gives the command that replays it."""
        if run and run not in self._commands and self._records < MOST_RECORDS:
            self._commands[run] = keep_record(run).removeprefix("replay: ")
            self._records += 1
        return self._commands.get(run, NOT_SAVED) if run else NOT_SAVED

    def _keep_findings(self) -> None:
        """Save the launch that first had each new finding, unless all of the program is saved."""
        if not self.program or self._record:
            return
        found = list(zip(self.program.races, self.program.first_launches, strict=False))
        for race, number in found[self._findings :]:
            race.replay = NOT_SAVED
            if self._checking.failing([race]):
                race.replay = self._keep(self.program.runs.kept(number))
        self._findings = len(found)

    def _view(self, number: int, run: Run) -> None:
        """Only narrowing asks for the timelines of single launches."""
        views, trace = self._views, None
        if views.profile:
            self._profile.add(run)
        if views.trace and self._selection.is_narrowed and self._timelines < MOST_TIMELINES:
            trace = views.trace.with_stem(f"{views.trace.stem}-launch-{number}")
            self._timelines += 1
        harts = [hart for hart in views.log if hart // 64 in run.job.shires]
        views._replace(report=None, trace=trace, profile=False, log=harts).show(run, as_json=True)

    def finish(self, name: str) -> None:
        """The program of that name has ended. Raises an error if the check has failed."""
        selection, checking, program = self._selection, self._checking, self.program
        if selection.is_narrowed and not selection.taken:
            launched = ", ".join(selection.names) or "none"
            raise InputError(f"--kernel and --launches chose no launch; the kernels: {launched}")
        if not program:
            return
        if not program.runs:
            remark(f"etdist: warning: {name} launched no kernel")
        self._keep_findings()
        if self._record and program.runs:
            line = keep_program(program, None, self._record, name)
            if not self._record.exists():
                raise InputError(line)
        kernels = list(map(asdict, program.kernels))
        details = {"kernels": kernels, "seconds": program.ledger.seconds}
        failure = program.failure
        checking.report(program.findings, failure, **details, error=failure and str(failure))
        if self._views.trace:
            program.save_timeline(self._views.trace)
            remark(f"{self._views.trace}: open this timeline in Perfetto")
        if not checking.as_json:
            self._show_tables(program)
        self._views.report_program(program, name)
        checking.fail_on(program.races)

    def _show_tables(self, program: WatchedProgram) -> None:
        show(str(program))
        if program.ledger.seconds is not None and self._selection.taken < len(program.runs):
            show(f"of the launches, that counts only the {self._selection.taken:,} that were timed")
        if text := str(self._profile):
            show(f"\n{text}")
