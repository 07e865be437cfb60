"""The `etdist` command. Subcommand NAME is the `command` of module `etdist.cli.NAME`."""

from __future__ import annotations

import importlib
import warnings
from typing import Any, NoReturn

import click

from etdist.cli.terminal import remark
from etdist.errors import Error, InputError

SUBCOMMANDS = (
    "demo",
    "run",
    "exec",
    "replay",
    "debug",
    "hunt",
    "sweep",
    "cc",
    "sdk",
    "disasm",
    "bench",
)

FAILURE = 1
BAD_INPUT = 2


class _Subcommands(click.Group):
    """Imports a subcommand only when it is needed, and turns errors into messages."""

    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(SUBCOMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in SUBCOMMANDS:
            return None
        command: click.Command = importlib.import_module(f"{__name__}.{cmd_name}").command
        return command

    def invoke(self, ctx: click.Context) -> Any:
        try:
            with warnings.catch_warnings():
                warnings.showwarning = _show_warning
                return super().invoke(ctx)
        except InputError as error:
            _fail(error, BAD_INPUT)
        except click.UsageError as error:
            _fail(
                f"{error.format_message()} See `{(error.ctx or ctx).command_path} -h`.", BAD_INPUT
            )
        except BrokenPipeError:
            raise  # click leaves quietly
        except (Error, OSError) as error:
            _fail(error, FAILURE)
        except MemoryError as error:
            _fail(str(error) or "the host ran out of memory", FAILURE)


def _show_warning(message: object, *_: object, **__: object) -> None:
    remark(f"etdist: warning: {message}")


def _fail(reason: object, status: int) -> NoReturn:
    remark("\n".join([f"etdist: {reason}", *getattr(reason, "__notes__", [])]))
    raise click.exceptions.Exit(status)


@click.group(cls=_Subcommands, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(package_name="etdist")
def main() -> None:
    """A simulator of the ET-SoC-1: 2048 RISC-V harts with non-coherent caches.

    \b
    Examples:
      etdist demo
      etdist demo --copy kernels
      etdist run kernels/hello.c --shires 0x1
    """
