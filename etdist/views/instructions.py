"""Each instruction of chosen harts, with its results."""

import functools
from collections.abc import Callable, Iterable
from contextlib import closing

from etdist.debug.probed import ProbedEngine
from etdist.driver.replay import Source, recording_of
from etdist.errors import InputError
from memsys.state import HARTS_PER_SHIRE
from noc.native.structs import borrow
from shires.isa import decode
from shires.isa.syntax import X_NAMES, disassemble
from shires.probes.state import Reason
from shires.state import REGISTER_BYTES, HartState
from shires.translate.effects import effects_of
from shires.translate.registers import Register

WORD_MASK = (1 << 64) - 1


def require_harts(harts: Iterable[int], launched: int) -> list[int]:
    if not isinstance(harts, Iterable):
        raise InputError("harts must be a list of hart numbers")
    for number in (listed := list(harts)):
        if (
            not isinstance(number, int)
            or number < 0
            or not launched >> number // HARTS_PER_SHIRE & 1
        ):
            raise InputError(f"hart {number!r} is not in the run's shires, {launched:#x}")
    return listed


def log(source: Source, harts: Iterable[int], write: Callable[[str], object] = print) -> None:
    """Give `write` a line for each instruction, in the order in which they end."""
    recording = recording_of(source)
    job = recording.job
    harts = require_harts(harts, job.entry.shire_mask)
    begun: dict[int, int] = {}  # by hart, a pc

    @functools.cache
    def describe(pc: int) -> tuple[str, int]:
        bits = engine.program.text.fetch(pc) or 0
        return f"{pc:x}  {job.kernel.locate(pc):<24} {disassemble(bits, pc):<36}", bits

    def on_pause(reason: Reason) -> None:
        number = engine.probes.subject
        probe, pc = engine.probes.harts[number], begun.pop(number, None)
        if pc is not None:
            text, bits = describe(pc)
            results = _results(engine.hart(number), bits) if reason == Reason.STEP else []
            if probe.address:
                results.append(f"at {probe.address & WORD_MASK:#x}")
            write(f"hart {number}  {text} {', '.join(results)}".rstrip())
        if reason == Reason.STEP:
            begun[number], probe.steps = probe.pc, 1

    with closing(ProbedEngine(recording, on_pause)) as engine:
        for number in harts:
            engine.probes.harts[number].steps = 1
        engine.run()
        for number, pc in begun.items():
            write(f"hart {number}  {describe(pc)[0]}".rstrip())


@functools.cache
def _outputs(bits: int) -> list[Register]:
    decoded = decode(bits)
    if decoded and "md" in decoded.operands:
        return [Register("m", decoded.operands["md"])]
    return sorted(effects_of(bits).outputs)


def _results(hart: HartState, bits: int) -> list[str]:
    return [_result(hart, *register) for register in _outputs(bits)]


def _result(hart: HartState, file: str, number: int) -> str:
    match file:
        case "x":
            return f"{X_NAMES[number]} = {hart.x[number] & WORD_MASK:#x}"
        case "m":
            return f"m{number} = {hart.masks >> 8 * number & 0xFF:#04x}"
        case "f":
            lanes = borrow(hart.f.pointer + number * REGISTER_BYTES, REGISTER_BYTES).view("<u4")
            return f"f{number} = [{' '.join(f'{lane:08x}' for lane in lanes.tolist())}]"
    return f"masks = {hart.masks & WORD_MASK:#018x}"
