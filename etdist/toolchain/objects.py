"""From one source file to one object file."""

from __future__ import annotations

import re
from pathlib import Path

from etdist.toolchain import tools
from etdist.toolchain.assembler import assemble
from etdist.toolchain.cache import Product
from etdist.toolchain.compiler import compile_to_assembly
from etdist.toolchain.options import Options

# The assembler alone knows what an escape or a macro's argument makes of such a name.
_COMPUTED_NAME = re.compile(r'\.(?:INCBIN|INCLUDE)|\.inc(?:bin|lude)\s*(?:"[^"\n]*)?\\')


def compile_object(source: Path, options: Options) -> Product:
    assembly, headers = compile_to_assembly(source, options)
    content, included = assemble(assembly, source, options)
    texts = [assembly, *(tools.decode(path.read_bytes()) for path in included if path.is_file())]
    knows_inputs = all(map(Path.is_file, headers)) and not any(map(_COMPUTED_NAME.search, texts))
    return Product(content, headers | included, knows_inputs)
