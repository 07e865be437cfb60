"""From one source file to one object file."""

from __future__ import annotations

from pathlib import Path

from etdist.toolchain.assembler import assemble
from etdist.toolchain.cache import Product
from etdist.toolchain.compiler import compile_to_assembly
from etdist.toolchain.options import Options


def compile_object(source: Path, options: Options) -> Product:
    assembly, headers = compile_to_assembly(source, options)
    content, included = assemble(assembly, source, options)
    return Product(content, headers | included)
