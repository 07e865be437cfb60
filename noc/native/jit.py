"""LLVM for the host: text to object code, and object code into this process."""

import functools
import itertools
from collections.abc import Iterable, Mapping
from typing import Any, TypeAlias

import llvmlite.binding as llvm

from noc.native.forks import fork_safe_lock

Library: TypeAlias = Any  # maps a symbol to its pointer, and frees its code when dropped

_serial = itertools.count()
_lock = fork_safe_lock()  # a target machine serves one module at a time


@functools.cache
def host() -> tuple[str, str, str]:
    """Return what object code depends on: the triple, the CPU and its features."""
    llvm.initialize_native_target()
    llvm.initialize_native_asmprinter()
    llvm.initialize_native_asmparser()
    features = llvm.get_host_cpu_features().flatten()
    return llvm.get_process_triple(), llvm.get_host_cpu_name(), features


@functools.cache
def _machine(level: int) -> Any:
    triple, cpu, features = host()
    target = llvm.Target.from_triple(triple)
    return target.create_target_machine(cpu, features, level, reloc="pic", codemodel="small")


def compile_modules(texts: Iterable[str], level: int, passes: Iterable[str] = ()) -> bytes:
    """Link and compile. Named `passes` replace the standard pipeline of that level."""
    with _lock:
        machine, context = _machine(level), llvm.create_context()
        module = llvm.parse_assembly("", context)
        module.triple, module.data_layout = machine.triple, str(machine.target_data)
        for text in texts:
            part = llvm.parse_assembly(text, context)
            part.triple, part.data_layout = module.triple, module.data_layout
            module.link_in(part)
        module.verify()
        if level:
            builder = llvm.create_pass_builder(machine, llvm.create_pipeline_tuning_options(level))
            manager = (
                llvm.create_new_module_pass_manager() if passes else builder.getModulePassManager()
            )
            for name in passes:
                getattr(manager, f"add_{name}_pass")()
            manager.run(module, builder)
        return bytes(machine.emit_object(module))


@functools.cache
def _linker() -> Any:
    host()
    return llvm.create_lljit_compiler(use_jit_link=True)


def link(object_code: bytes, exports: Iterable[str], imports: Mapping[str, int]) -> Library:
    builder = llvm.JITLibraryBuilder().add_object_img(object_code).add_current_process()
    for symbol, pointer in imports.items():
        builder.import_symbol(symbol, pointer)
    for symbol in exports:
        builder.export_symbol(symbol)
    with _lock:
        return builder.link(_linker(), f"library{next(_serial)}")
