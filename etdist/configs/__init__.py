"""Reads chip descriptions: the built-in ones, users' TOML files, and those in records.

The TOML files here are links into the project's `configs` folder. A wheel holds copies.
"""

import dataclasses
import functools
import os
import reprlib
import tomllib
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from noc.config import Config, ConfigError

__all__ = ["BUILT_IN", "DEFAULT", "Config", "ConfigError", "from_dict", "load"]

DEFAULT = "et-soc1"
BUILT_IN = {path.stem: path for path in sorted(Path(__file__).parent.glob("*.toml"))}


def from_dict(values: Mapping[str, Any]) -> Config:
    """The inverse of `Config.as_dict`. Every key is needed, except those of the timing."""
    if not isinstance(values, Mapping):
        raise ConfigError(f"a config is a table of values, not {reprlib.repr(values)}")
    keys = [field.name for field in dataclasses.fields(Config)]
    if unknown := [key for key in values if key not in keys]:
        raise ConfigError(f"unknown key {unknown[0]!r}; the keys are {', '.join(keys)}")
    if missing := [key for key in keys if key not in values and key != "timing"]:
        raise ConfigError(f"missing key {missing[0]!r}")
    timing, real = values.get("timing", {}), _real_timing()
    if not isinstance(timing, Mapping):
        raise ConfigError(f"timing must be a table, not {reprlib.repr(timing)}")
    if unknown := [key for key in timing if key not in real]:
        raise ConfigError(
            f"unknown key {unknown[0]!r} under [timing]; the keys are {', '.join(real)}"
        )
    return Config(**{**values, "timing": {**real, **timing}})


def load(name_or_path: str | os.PathLike[str] = DEFAULT) -> Config:
    """Return a built-in config, or the real chip with the values of a TOML file laid over it."""
    if not isinstance(name_or_path, str | os.PathLike):
        raise ConfigError(f"a config is a name or a path, not {reprlib.repr(name_or_path)}")
    given = os.fspath(name_or_path)
    path = BUILT_IN.get(given, Path(given)) if isinstance(name_or_path, str) else Path(given)
    try:
        return from_dict({"name": path.stem} | _read(BUILT_IN[DEFAULT]) | _read(path))
    except ConfigError as error:
        raise ConfigError(f"config {given!r}: {error}") from None


@functools.cache
def _real_timing() -> Any:
    return _read(BUILT_IN[DEFAULT])["timing"]


def _read(path: Path) -> dict[str, Any]:
    try:
        if path.is_file():
            return tomllib.loads(path.read_text(encoding="utf-8-sig"))
    except OSError as error:
        raise ConfigError(error.strerror) from None
    except UnicodeDecodeError:
        raise ConfigError("not UTF-8 text") from None
    except (ValueError, RecursionError) as error:
        raise ConfigError(f"not valid TOML: {error}") from None
    raise ConfigError(f"neither a file nor one of {', '.join(BUILT_IN)}")
