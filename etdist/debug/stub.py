"""Answers GDB's packets. The thread with the id N + 1 is hart N, since 0 means any thread."""

import re

from etdist.debug import memory, registers
from etdist.debug.packets import LONGEST_PACKET, Connection
from etdist.debug.player import Pause, Player, StopPoint
from etdist.debug.session import DebugSession
from etdist.debug.waits import WAITS
from etdist.errors import printable
from etdist.report.failures import CAUSES
from memsys.access import Cause
from memsys.state import HARTS_PER_SHIRE, Wait
from shires.isa.syntax import disassemble
from shires.probes.state import MOST_WATCHPOINTS, Reason, Touch

FEATURES = (
    f"PacketSize={LONGEST_PACKET:x};QStartNoAckMode+;qXfer:features:read+;qXfer:threads:read+;"
    "swbreak+;vContSupported+;ReverseContinue+;ReverseStep+;ConditionalBreakpoints+"
)
WATCHES = {Touch.WRITE: "watch", Touch.READ: "rwatch", Touch.READ | Touch.WRITE: "awatch"}
TOUCHES = dict(zip("01234", (0, 0, *WATCHES), strict=True))  # by the type in a Z packet
NO_SIGNAL, SIGINT, SIGILL, SIGTRAP, SIGABRT, SIGSEGV, SIGSTOP = 0, 2, 4, 5, 6, 11, 17
SIGNALS = {
    **dict.fromkeys((Cause.ILLEGAL, Cause.NO_HARDWARE, Cause.NOT_MODELLED), SIGILL),
    **dict.fromkeys((Cause.SELF_ABORT, Cause.ERROR_RETURN, Cause.BREAKPOINT), SIGABRT),
}
OK, ERROR, UNSUPPORTED = "OK", "E01", ""
READ_ONLY = "E.etdist lets nothing be written, since debugging does not change the run"
HELP = """monitor line ADDRESS  every copy of that line, in L1s, L2s and the L3
monitor insn          this hart's next instruction, ET's own included"""


class Stub:
    def __init__(self, player: Player, connection: Connection) -> None:
        self._player, self._connection = player, connection
        self._session = DebugSession(player, connection.is_interrupted)
        self._hart = player.pause.hart
        self._documents = {"features": registers.description(), "threads": ""}

    def serve(self) -> bool:
        """Returns whether the run should go to its end: it has, or GDB has detached."""
        while (packet := self._connection.receive()) != "k":
            try:
                reply = self._answer(packet)
            except (ValueError, LookupError):
                reply = ERROR
            self._connection.send(reply)
            if packet[:1] == "D" or reply[:1] == "W":
                return True
        return False

    def _answer(self, packet: str) -> str:
        name = re.match(r"[qQv][A-Za-z]+\??|.?", packet)[0]  # type: ignore[index]
        rest = packet[len(name) :]
        match name:
            case "qSupported":
                return FEATURES
            case "QStartNoAckMode":
                self._connection.acknowledges = False
                return OK
            case "qXfer":
                return self._transfer(*rest.split(":")[1::3])
            case "qOffsets":
                shift = self._player.job.kernel.shift % (1 << 64)
                return f"Text={shift:x};Data={shift:x};Bss={shift:x}"
            case "qAttached":
                return "0"
            case "qC":
                return f"QC{self._hart + 1:x}"
            case "qRcmd":
                self._say(self._monitor(bytes.fromhex(rest[1:]).decode().split()))
                return OK
            case "?":
                return f"T{SIGTRAP:02x}thread:{self._hart + 1:x};"
            case "H" | "T" | "D":
                hart = None if name == "D" else self._thread(rest[name == "H" :])
                if hart is not None and packet.startswith("Hg"):
                    self._hart = hart
                return OK
            case "g" | "p":
                chosen = [registers.ALL[int(rest, 16)]] if rest else registers.GENERAL
                return b"".join(each.read(self._player.hart(self._hart)) for each in chosen).hex()
            case "m":
                address, nbytes = (int(each, 16) for each in rest.split(","))
                nbytes = min(nbytes, LONGEST_PACKET // 2)
                return memory.read(self._player, self._hart, address, nbytes).hex() or ERROR
            case "G" | "P" | "M" | "X":
                return READ_ONLY
            case "Z" | "z":
                return self._set_point(name == "Z", *rest.split(",", 2))
            case "vCont?":
                return "vCont;c;C;s;S"
            case "vCont":
                return self._resume(rest[1:].split(";"))
            case "c" | "s":
                return self._resume([name])
            case "b":
                session = self._session
                pause = session.step_back(self._hart) if rest == "s" else session.backward()
                begin = f"T{SIGTRAP:02x}thread:{self._hart + 1:x};replaylog:begin;"
                return self._report(pause) if pause else begin
        return UNSUPPORTED

    def _thread(self, text: str) -> int | None:
        """None for any or all."""
        if text in ("", "0", "-1"):
            return None
        return self._player.harts[self._player.harts.index(int(text, 16) - 1)]

    def _transfer(self, document: str, window: str) -> str:
        start, length = (int(each, 16) for each in window.split(","))
        if document == "threads" and start == 0:
            threads = "".join(map(self._describe, self._player.harts))
            self._documents[document] = f"<threads>{threads}</threads>"
        text = self._documents[document]
        return ("m" if start + length < len(text) else "l") + text[start : start + length]

    def _describe(self, hart: int) -> str:
        port = self._player.hart(hart).port
        ended = "failed" if port.cause else "ended"
        state = ended if port.waits_for == Wait.ENDED else WAITS.get(Wait(port.waits_for), "ready")
        head = f'<thread id="{hart + 1:x}" name="hart {hart}">'
        return f"{head}shire {hart // HARTS_PER_SHIRE}, {state}</thread>"

    def _set_point(self, is_inserted: bool, kind: str, address: str, rest: str) -> str:
        points, touches = self._session.points, TOUCHES[kind]
        nbytes, _, rest = rest.partition(";")
        conditions = tuple(map(bytes.fromhex, re.findall(r"X[0-9a-f]+,([0-9a-f]+)", rest)))
        point = StopPoint(int(address, 16), int(nbytes, 16) if touches else 0, touches, conditions)
        points -= {each for each in points if each[:3] == point[:3]}
        if not is_inserted:
            return OK
        if touches and sum(bool(each.touches) for each in points) >= MOST_WATCHPOINTS // 2:
            return ERROR  # as many again may be lifted for a step
        points.add(point)
        return OK

    def _resume(self, actions: list[str]) -> str:
        if not self._player.pause.reason:
            return "W01"
        threads = [self._thread(action.partition(":")[2]) for action in actions]
        stepped = None
        if actions[0].startswith(("s", "S")):
            stepped = self._hart if threads[0] is None else threads[0]
        only = None if None in threads else threads[0]
        pause = self._session.forward(stepped, only)
        return self._report(pause if only is None else pause._replace(hart=only))

    def _report(self, pause: Pause) -> str:
        self._hart, signal, detail = pause.hart, SIGTRAP, ""
        port, failure = self._player.hart(pause.hart).port, self._player.failure
        if not pause.reason:
            if not failure:
                return "W00"
            self._say(str(failure))
            signal = SIGNALS.get(Cause(port.cause), SIGSEGV) if port.cause else SIGSTOP
        elif pause.reason == Reason.ENDED:
            what = CAUSES.get(Cause(port.cause), "has ended")
            what = what.format(culprit=port.culprit % (1 << 64), value=port.culprit)
            self._say(f"hart {pause.hart} {what}")
            signal = SIGNALS.get(Cause(port.cause), SIGSEGV) if port.cause else NO_SIGNAL
        elif pause.reason == Reason.TICK:
            signal = SIGINT
        elif point := pause.point:
            detail = (
                f"{WATCHES[point.touches]}:{point.address:x};" if point.touches else "swbreak:;"
            )
        return f"T{signal:02x}thread:{pause.hart + 1:x};{detail}"

    def _monitor(self, words: list[str]) -> str:
        match words:
            case ["line", address] if re.fullmatch(r"0x[0-9a-fA-F]+(_[0-9a-fA-F]+)*", address):
                return "\n".join(memory.show_line(self._player, self._hart, int(address, 16)))
            case ["line", *_]:
                return 'give an address in hex, or let GDB: eval "monitor line %p", &variable'
            case ["insn"]:
                pc = self._player.hart(self._hart).port.pc
                bits = self._player.program.text.fetch(pc)
                return f"{pc:#x}: {'not code' if bits is None else disassemble(bits, pc)}"
        return HELP

    def _say(self, text: str) -> None:
        self._connection.say(printable(text))
