"""Runs a function of LLVM text as an aarch64 program under qemu, whatever this host is."""

import subprocess
import sys

import llvmlite.binding as llvm
import numpy as np

QEMU = "qemu-aarch64"
FLUSH_TO_ZERO = 1 << 24
READ, WRITE, EXIT = 63, 64, 93


def _driver(symbol, nbytes):
    """Reads one record at a time, lets the function change it in place, and writes it out."""

    def system_call(number, first):
        return f"mov x8, {number}; mov x0, {first}; mov x1, sp; mov x2, {nbytes}; svc 0"

    return f"""
        .globl _start
        _start: mov x0, {FLUSH_TO_ZERO}; msr fpcr, x0; mov x0, {nbytes}; sub sp, sp, x0
        next: {system_call(READ, 0)}; cbz x0, end
        mov x0, sp; bl {symbol}
        {system_call(WRITE, 1)}; b next
        end: {system_call(EXIT, 0)}
    """


def _object_code(module):
    llvm.initialize_all_targets()
    llvm.initialize_all_asmprinters()
    machine = llvm.Target.from_triple("aarch64-linux-gnu").create_target_machine(codemodel="small")
    code = llvm.parse_assembly("\n".join(module.values()))
    code.triple, code.data_layout = machine.triple, str(machine.target_data)
    builder = llvm.create_pass_builder(machine, llvm.create_pipeline_tuning_options(2))
    builder.getModulePassManager().run(code, builder)
    return machine.emit_object(code)


def run_on_records(folder, code, records):
    """The rows of `records`, after the function `code` has been called with a pointer to each."""
    (folder / "code.o").write_bytes(_object_code(code.module))
    (folder / "driver.s").write_text(_driver(code.name, records[0].nbytes))
    for tool in ("clang --target=aarch64-linux -c driver.s", "ld.lld driver.o code.o -o program"):
        subprocess.run([sys.executable, "-m", "ziglang", *tool.split()], cwd=folder, check=True)
    records.tofile(folder / "records")
    with (folder / "records").open("rb") as source:
        output = subprocess.check_output([QEMU, folder / "program"], stdin=source)
    return np.frombuffer(output, records.dtype).reshape(records.shape)
