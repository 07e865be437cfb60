"""A kernel and its arguments, as `run`, `hunt` and `debug` take them."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

import click

from etdist.cli import options

if TYPE_CHECKING:
    from etdist.api.buffers import Kernel
    from etdist.api.device import Device
    from etdist.cli.arguments import KernelArguments


class Target(NamedTuple):
    path: Path
    words: tuple[str, ...]
    config: str
    macros: tuple[str, ...]
    folders: tuple[str, ...]
    level: str | None
    debuggable: bool

    def arguments(self, others: Sequence[Path | None], *, saves: bool = True) -> KernelArguments:
        """Parse the words. Refuses an output, or one of `others`, that is unsafe to write."""
        from etdist.cli.arguments import KernelArguments
        from etdist.host.files import check_outputs

        arguments = KernelArguments(self.words)
        written = [*arguments.outputs * saves, *filter(None, others)]
        check_outputs(written, inputs=[self.path, Path(self.config), *arguments.inputs])
        return arguments

    @contextmanager
    def loaded(
        self, engine: str = "local", address: str | None = None, flags: Sequence[str] = ()
    ) -> Iterator[tuple[Device, Kernel]]:
        from etdist.toolchain import refuse_if_built

        own = options.build_flags(self.macros, self.folders, self.level)
        own += ["-g"] * self.debuggable
        refuse_if_built(self.path, own)
        with options.open_device(self.config, engine, address) as device:
            yield device, device.load(self.path, [*flags, *own])


def kernel_options(metavar: str = "KERNEL") -> options.Decorator:
    """Add the options that give a command `target`, `shires` and `max_instructions`."""
    return options.gathered(
        "target",
        Target,
        click.argument("path", metavar=metavar, type=options.PATH),
        click.argument("words", metavar="[ARGUMENT]...", nargs=-1),
        options.shires,
        options.config,
        options.building,
        click.option("-g", "debuggable", is_flag=True, help="Build with debug information."),
        options.max_instructions,
    )
