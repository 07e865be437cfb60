"""Says why a run failed."""

import itertools

from etdist.elf.frames import Stack
from etdist.engines.base import Engine
from etdist.errors import Deadlock, KernelError, KernelFault
from etdist.jobs.job import Job
from etdist.report.hangs import Picture, name_harts
from etdist.report.overflows import Overflow, find_overflows
from etdist.report.stopped import StoppedJob
from memsys.access import Cause
from memsys.addresses import ESR_BASE
from noc.router import Stop
from shires.csrs.table import rule_of
from shires.esrs import is_message_port
from shires.inspection import HartReport
from shires.isa import decode
from shires.isa.csrs import MESSAGE_PORT_CSRS
from shires.isa.syntax import disassemble
from shires.shire import Shire
from shires.translate.regions import Text, csr_of

CAUSES = {
    Cause.FETCH_FAULT: "jumped to {culprit:#x}, where no code can run",
    Cause.ILLEGAL: "ran an illegal instruction",
    Cause.BREAKPOINT: "hit a breakpoint",
    Cause.LOAD_FAULT: "took a load access fault at {culprit:#x}",
    Cause.STORE_FAULT: "took a store access fault at {culprit:#x}",
    Cause.BUS_ERROR: "got a bus error for {culprit:#x}",
    Cause.NO_HARDWARE: "ran an instruction that the chip has no hardware for",
    Cause.ERROR_RETURN: "returned the error {value}",
    Cause.SELF_ABORT: "aborted",
    Cause.CODE_WRITE: "wrote over the kernel's code at {culprit:#x}",
    Cause.NOT_MODELLED: "used {culprit:#x}, which etdist does not model",
    Cause.UNKNOWN_CODE: "jumped to {culprit:#x}, outside this kernel's code; etdist runs no other",
    Cause.TRANSFER_MISMATCH: "was sent {value} registers, not the number that it asked for",
    Cause.FAILING_RETURN_TYPE: "ended with the return type {value}, and only 0 means success",
}
DOUBLE_OPCODES = (0x3007, 0x3027)  # fld and fsd, under the mask 0x707F
COMPRESSED_DOUBLES = (0x2000, 0xA000, 0x2002, 0xA002)  # under 0xE003
ATOMIC_OPCODE = 0x2F
STOPS = {
    Stop.HUNG: "the kernel hangs",
    Stop.FUTILE: "the kernel hangs",
    Stop.INSTRUCTION_LIMIT: "the kernel passed its instruction limit",
    Stop.TIME_LIMIT: "the kernel passed its time limit",
    Stop.INTERRUPTED: "the kernel was interrupted",
}


def explain(job: Job, stop: Stop, retired: int, engine: Engine) -> KernelError | None:
    """A stack overflow comes first, since whatever else went wrong may follow from it."""
    mask = job.entry.shire_mask
    failure: KernelError | None = None
    reports: list[HartReport] = list(itertools.chain(*engine.on_shires(mask, Shire.report)))
    if faults := [each for each in reports if each.cause]:
        failure = _fault(StoppedJob(job, engine), faults, len(reports) - len(faults))
    elif stop != Stop.FINISHED:
        has_hung = stop in (Stop.HUNG, Stop.FUTILE)
        picture = Picture(StoppedJob(job, engine), has_hung=has_hung).lines(reports)
        head = f"{STOPS[stop]} after {retired:,} instructions"
        failure = (Deadlock if has_hung else KernelError)("\n".join([head, *picture]))
    overflows = find_overflows(list(itertools.chain(*engine.on_shires(mask, Shire.stacks))))
    if failure := _overflow(job, overflows, failure) if overflows else failure:
        failure.harts = reports
    return failure


def _overflow(job: Job, overflows: list[Overflow], failure: KernelError | None) -> KernelFault:
    intruder, victim = first = overflows[0]
    if first.is_shared:
        what = f"had a stack overflow: hart {victim.hart} has the same stack"
        cure = "have the start-up code give each hart a stack of its own"
    else:
        what = f"had a stack overflow into hart {victim.hart}'s live stack"
        cure = (
            f"it went {intruder.top - intruder.bottom:,} bytes deep, and that stack starts "
            f"{intruder.top - victim.top:,} down: move large locals to a buffer or to L2SCP, or "
            "give the harts larger stacks"
        )
    lines = [cure]
    if len(overflows) > 1:
        lines.append(f"{name_harts(each.intruder.hart for each in overflows)} overflowed in all")
    if failure:
        lines += f"then, perhaps as a result: {failure}".splitlines()
    stack = job.kernel.stack_at(intruder.pc, intruder.callers)
    return _fault_at(job, intruder.hart, intruder.pc, stack, Cause.STACK_OVERFLOW, what, lines)


def _csr_advice(hart: int, csr: int) -> str | None:
    if csr in MESSAGE_PORT_CSRS:
        return "message ports are not modelled; a card traps too, as its firmware disables them"
    if hart & 1 and rule_of(csr).is_for_hart_0:
        return (
            "only a minion's hart 0 has the tensor unit: run this where get_thread_id() is 0. "
            "Hart 1 may use tensor_load_l2 and tensor_wait"
        )
    return None


def _advice(fault: HartReport, bits: int) -> str | None:
    cause, decoded, csr = fault.cause, decode(bits), csr_of(bits)
    if csr is not None:
        return _csr_advice(fault.hart, csr) if cause == Cause.ILLEGAL else None
    if cause == Cause.NOT_MODELLED and fault.culprit >= ESR_BASE and is_message_port(fault.culprit):
        return "message ports are not modelled: signal with credits or atomics"
    mnemonic = decoded.instruction.mnemonic if decoded else ""
    if cause == Cause.NO_HARDWARE and mnemonic.startswith("fcvt"):
        return "convert through a 32-bit integer, or build with `etdist cc`, which calls a routine"
    if cause == Cause.NO_HARDWARE and mnemonic.endswith((".s", ".ps")):
        return (
            "build it from frcp.ps, fexp.ps and flog.ps, or write it in C and build with "
            "`etdist cc`, which calls a routine"
        )
    if cause == Cause.ILLEGAL and (
        bits & 0x707F in DOUBLE_OPCODES or bits & 0xE003 in COMPRESSED_DOUBLES
    ):
        return "the chip has no doubles (fld, fsd): build with -march=rv64imfc -mabi=lp64f"
    if cause == Cause.ILLEGAL and bits & 0x7F == ATOMIC_OPCODE:
        return "the chip has no standard atomics: use the local or global forms, such as amoaddg.w"
    return None


def _fault(stopped: StoppedJob, faults: list[HartReport], waiting: int) -> KernelFault:
    first, lines = faults[0], []
    bits = stopped.text.fetch(first.pc)
    what = CAUSES[first.cause].format(culprit=first.culprit % (1 << 64), value=first.culprit)
    if bits is not None and (advice := _advice(first, bits)):
        lines.append(advice)
    elif first.pc == 0:
        lines.append("a kernel cannot `ret` from its entry: it must end with system call 8")
    if len(faults) > 1:
        lines.append(f"{name_harts(each.hart for each in faults)} failed in all")
    if waiting:
        lines.append(f"{waiting} other harts had not ended, and were stopped")
    return _fault_at(
        stopped.job, first.hart, first.pc, stopped.stack(first), first.cause, what, lines
    )


def _fault_at(
    job: Job, hart: int, pc: int, stack: Stack, cause: Cause, what: str, lines: list[str]
) -> KernelFault:
    bits, location = Text(job.kernel.code).fetch(pc), stack.location
    instruction = "" if bits is None else disassemble(bits, pc)
    where = [f"at {location}, pc {pc:#x}: {instruction}"] * (bits is not None)
    where += [f"  {line}" for line in stack.lines()]
    fault = KernelFault("\n  ".join([f"{name_harts([hart])} {what}", *where, *lines]))
    fault.hart, fault.pc, fault.cause = hart, pc, cause
    fault.instruction, fault.location, fault.stack = instruction, location, stack
    return fault
