"""The environment variables that change what a compiler reads.

They become options of the user's own sources. The tools never see them, so they cannot reach the
SDK's libraries, which are cached for all projects.
"""

from __future__ import annotations

import os
from collections.abc import Sequence
from pathlib import Path

from etdist.host.suffixes import CXX, C
from etdist.toolchain.options import Options, parse_flags

_LANGUAGE_PATHS = {C: "C_INCLUDE_PATH", CXX: "CPLUS_INCLUDE_PATH"}
SEARCH_PATHS = ("CPATH", *_LANGUAGE_PATHS.values())
_HIDDEN = (*SEARCH_PATHS, "CCC_OVERRIDE_OPTIONS")


def user_options(flags: Sequence[str]) -> Options:
    options = parse_flags([*flags, *(f"-I{folder}" for folder in _folders("CPATH"))])
    options.language_folders = {key: _folders(name) for key, name in _LANGUAGE_PATHS.items()}
    return options


def for_tools() -> dict[str, str]:
    return {name: value for name, value in os.environ.items() if name not in _HIDDEN}


def _folders(variable: str) -> list[Path]:
    value = os.environ.get(variable)
    return [Path(folder) for folder in value.split(os.pathsep)] if value else []
