"""Does what a gcc command line asks for. Like gcc, it builds afresh and repeats its warnings."""

from __future__ import annotations

import sys
import tempfile
from collections.abc import Collection, Sequence
from importlib import metadata
from pathlib import Path

import click

from etdist.cli.terminal import show
from etdist.errors import InputError
from etdist.host.files import check_outputs, replacing
from etdist.host.suffixes import ASSEMBLY
from etdist.toolchain import tools
from etdist.toolchain.build import check_input, compile_all
from etdist.toolchain.cache import Product
from etdist.toolchain.command_line import STANDARD_STREAM, BuildStage, Invocation, Source
from etdist.toolchain.compiler import compile_to_assembly, preprocess
from etdist.toolchain.linker import link
from etdist.toolchain.locations import is_shipped
from etdist.toolchain.makefiles import quote, write_rule
from etdist.toolchain.options import GCC_VERSION

# Assembly and linker scripts are often made by the preprocessor.
_GENERATED = {
    BuildStage.ASSEMBLY: (".s", ".S"),
    BuildStage.PREPROCESSED: (".i", ".ii", ".s", ".S", ".ld"),
}


def carry_out(command: Invocation) -> None:
    if command.question:
        show(_answer(command.question))
        return
    names = [source.path for source in command.sources]
    _check_outputs(command, names)
    with tempfile.TemporaryDirectory(prefix="etdist-") as scratch:
        sources = [_on_disk(source, Path(scratch)) for source in command.sources]
        for file in set(command.files) - set(names):
            check_input(file, command.options)
        for source in sources:
            check_input(*source)
        products = _translate(command.stage, sources)
        rules = [
            (command.makefile_for(name), _rule(command, name, set(product.inputs) - {source.path}))
            for name, source, product in zip(names, sources, products, strict=True)
            if command.rule.is_wanted
        ]
    if command.stage == BuildStage.KERNEL:
        objects = dict(zip(names, products, strict=True))
        files = [(file, objects.get(file)) for file in command.files if file.suffix != ".a"]
        kernel = link(files, command.options)
        _write([*rules, *_linker_rules(command, kernel)])
        _write([(command.output_for(command.files[0]), kernel.content)])
        return
    _write(rules)
    if command.stage not in (BuildStage.DEPENDENCIES, BuildStage.SYNTAX):
        _write([(command.output_for(n), p.content) for n, p in zip(names, products, strict=True)])


def _answer(question: str) -> str:
    match question.lstrip("-").split("=", 1):
        case ["version"]:
            clang = tools.run("clang", "-dumpversion").strip()
            version = metadata.version("etdist")
            return f"etdist cc (etdist {version}, clang {clang} in the place of GCC) {GCC_VERSION}"
        case ["dumpversion" | "dumpfullversion"]:
            return GCC_VERSION
        case ["dumpmachine"]:
            return "riscv64-unknown-elf"
        case ["print-file-name" | "print-prog-name", name]:
            return name  # which is how gcc says that it has no such file
        case ["print-sysroot"]:
            return ""
    raise InputError(f"unknown compiler flag {question!r}")


def _check_outputs(command: Invocation, sources: Sequence[Path]) -> None:
    outputs = [command.output_for(source) for source in sources]
    if command.stage == BuildStage.KERNEL:
        outputs = [command.output_for(command.files[0])]
    if command.rule.is_wanted:
        makefiles = dict.fromkeys(map(command.makefile_for, sources))
        outputs = [*makefiles, *(outputs if command.stage != BuildStage.DEPENDENCIES else [])]
    flags = command.options.compiler + command.options.linker
    check_outputs(
        [path for path in outputs if path != STANDARD_STREAM],
        inputs=[*command.files, *map(Path, flags)],
        generated=_GENERATED.get(command.stage, ()),
    )


def _on_disk(source: Source, scratch: Path) -> Source:
    """Standard input goes into a file, because a source is read more than once."""
    if source.path != STANDARD_STREAM:
        return source
    name = b"" if source.options.language == ASSEMBLY else b'#line 1 "<stdin>"\n'
    (path := scratch / "stdin").write_bytes(name + sys.stdin.buffer.read())
    source.options.compiler = ["-iquote", ".", *source.options.compiler]
    return Source(path, source.options)


def _translate(stage: BuildStage, sources: Sequence[Source]) -> list[Product]:
    if stage >= BuildStage.OBJECT:
        return compile_all(sources)
    modes = {
        BuildStage.DEPENDENCIES: "-M",
        BuildStage.PREPROCESSED: "-E",
        BuildStage.SYNTAX: "-fsyntax-only",
    }
    texts = (
        preprocess(*source, modes[stage]) if stage in modes else compile_to_assembly(*source)
        for source in sources
    )
    return [Product(tools.encode(text), read) for text, read in texts]


def _rule(command: Invocation, source: Path, read: Collection[Path]) -> bytes:
    rule = command.rule
    # The assembler also lists where it found nothing.
    files = [path for path in read if command.stage == BuildStage.DEPENDENCIES or path.is_file()]
    headers = sorted(path for path in files if rule.lists_system_headers or not is_shipped(path))
    own = [] if source == STANDARD_STREAM else [source]
    phony = headers if rule.has_phony_targets else []
    return write_rule(command.targets_for(source), [*own, *headers], phony)


def _linker_rules(command: Invocation, kernel: Product) -> list[tuple[Path, bytes]]:
    """Make the rules for -Wl,--dependency-file. The linker's would name our temporary files."""
    flag, target = "--dependency-file=", str(command.output_for(command.files[0]))
    return [
        (Path(word.removeprefix(flag)), write_rule([quote(target)], sorted(kernel.inputs), []))
        for word in command.options.linker
        if word.startswith(flag)
    ]


def _write(contents: Sequence[tuple[Path, bytes]]) -> None:
    """Write each content to its file. Those that share a file follow each other in it."""
    for path in dict.fromkeys(path for path, _ in contents):
        whole = b"".join(content for each, content in contents if each == path)
        if path != STANDARD_STREAM:
            with replacing(path) as file:
                file.write(whole)
        elif sys.stdout.isatty():
            show(tools.decode(whole))
        else:
            click.echo(whole, nl=False)
