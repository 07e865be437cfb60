"""Reads a gcc command line: which files to take, how far to take them, and what to write."""

from __future__ import annotations

import os
import re
import shlex
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from enum import IntEnum
from pathlib import Path
from typing import NamedTuple

from etdist.errors import InputError
from etdist.host.suffixes import HEADER_LANGUAGES, LANGUAGES, OBJECT_SUFFIXES, C
from etdist.toolchain.environment import user_options
from etdist.toolchain.makefiles import quote
from etdist.toolchain.options import VALUED, Options, with_values

STANDARD_STREAM = Path("-")


class BuildStage(IntEnum):
    """Where to stop. Of several, the earliest wins."""

    DEPENDENCIES = 0
    PREPROCESSED = 1
    SYNTAX = 2
    ASSEMBLY = 3
    OBJECT = 4
    KERNEL = 5


_STAGES = {
    "-M": BuildStage.DEPENDENCIES,
    "-MM": BuildStage.DEPENDENCIES,
    "-E": BuildStage.PREPROCESSED,
    "-fsyntax-only": BuildStage.SYNTAX,
    "-S": BuildStage.ASSEMBLY,
    "-c": BuildStage.OBJECT,
}
_SUFFIXES = {BuildStage.ASSEMBLY: ".s", BuildStage.OBJECT: ".o", BuildStage.KERNEL: ".elf"}
_QUESTION = re.compile(r"--version|-dump(version|fullversion|machine)|--?print-.*")


class Source(NamedTuple):
    path: Path
    options: Options


@dataclass
class Rule:
    """What the -M flags ask for."""

    is_wanted: bool = False
    lists_system_headers: bool = True
    has_phony_targets: bool = False
    targets: list[str] = field(default_factory=list)
    path: Path | None = None


@dataclass
class Invocation:
    stage: BuildStage = BuildStage.KERNEL
    files: list[Path] = field(default_factory=list)
    sources: list[Source] = field(default_factory=list)
    options: Options = field(default_factory=Options)
    output: Path | None = None
    rule: Rule = field(default_factory=Rule)
    question: str | None = None  # such as --version

    def output_for(self, source: Path) -> Path:
        if self.stage == BuildStage.KERNEL:
            source = self.files[0]
        if self.output or self.stage not in _SUFFIXES:
            return self.output or STANDARD_STREAM
        return Path(("a" if source == STANDARD_STREAM else source.stem) + _SUFFIXES[self.stage])

    def makefile_for(self, source: Path) -> Path:
        if self.rule.path or self.stage == BuildStage.DEPENDENCIES:
            return self.rule.path or self.output_for(source)
        return (self.output or Path(source.name)).with_suffix(".d")

    def targets_for(self, source: Path) -> list[str]:
        is_built = self.stage >= BuildStage.OBJECT or (
            self.stage == BuildStage.ASSEMBLY and self.output
        )
        default = self.output_for(source) if is_built else f"{source.stem}.o"
        return self.rule.targets or [quote(default)]


def parse_command(words: Sequence[str]) -> Invocation:
    command, flags, language = Invocation(), [], None
    languages: list[tuple[Path, str | None]] = []
    for word, value in with_values([*_expanded(words)], ("-o", "-x", "-MF", "-MT", "-MQ", *VALUED)):
        if word == "-o":
            if command.output:
                raise InputError("give -o only once")
            command.output = Path(value)
        elif word == "-x":
            language = _language(value)
        elif word == "-" or not word.startswith("-"):
            command.files.append(path := Path(word))
            if language or path.suffix not in OBJECT_SUFFIXES:
                languages.append((path, language))
            elif path.suffix == ".a":
                # It keeps its place among the linker's flags, for those such as --whole-archive.
                flags += ["-Xlinker", word]
        elif _QUESTION.fullmatch(word):
            command.question = word
        elif word in _STAGES or (word.startswith("-M") and word != "-MG"):
            command.stage = min(command.stage, _STAGES.get(word, BuildStage.KERNEL))
            _take_for_rule(command.rule, word, value)
        else:
            flags += [word, value] if value else [word]
    command.options = user_options(flags)
    if "-v" in flags and not command.files:
        command.question = "--version"
    for path, language in languages:
        if command.stage <= BuildStage.SYNTAX:
            language = language or {"-": C, **HEADER_LANGUAGES}.get(path.suffix or str(path))
        command.sources.append(Source(path, replace(command.options, language=language)))
    _check(command)
    return command


def _take_for_rule(rule: Rule, flag: str, value: str) -> None:
    match flag:
        case "-M" | "-MM" | "-MD" | "-MMD":
            rule.is_wanted, rule.lists_system_headers = True, not flag.startswith("-MM")
        case "-MP":
            rule.has_phony_targets = True
        case "-MF":
            rule.path = Path(value)
        case "-MT" | "-MQ":
            rule.targets.append(value if flag == "-MT" else quote(value))
        case _ if flag not in _STAGES:
            raise InputError(f"unknown compiler flag {flag!r}")


def _language(name: str) -> str | None:
    if name != "none" and name not in LANGUAGES:
        raise InputError(f"-x {name}: the language must be one of {', '.join(LANGUAGES)} or none")
    return None if name == "none" else name


def _check(command: Invocation) -> None:
    if command.question:
        return
    if not (command.files if command.stage == BuildStage.KERNEL else command.sources):
        raise InputError("name a source file, as in: etdist cc kernel.c")
    if command.output and command.stage != BuildStage.KERNEL and len(command.sources) > 1:
        raise InputError("with -c, -S, -E or -M, -o goes with a single source")
    if any(path == STANDARD_STREAM and not each.language for path, each in command.sources):
        raise InputError("name the language of standard input, as in: etdist cc -x c -")


def _expanded(words: Sequence[str], open_files: tuple[Path, ...] = ()) -> Iterator[str]:
    """The words, with each @FILE replaced by the words in that file."""
    for word in words:
        if not word.startswith("@") or Path(word).exists():
            yield word
            continue
        path = Path(word[1:])
        if path in open_files:
            raise InputError(f"{word} includes itself")
        try:
            inner = shlex.split(os.fsdecode(path.read_bytes()))
        except (OSError, ValueError) as error:
            raise InputError(f"{word}: {getattr(error, 'strerror', error)}") from None
        yield from _expanded(inner, (*open_files, path))
