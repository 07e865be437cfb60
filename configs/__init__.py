"""Chip descriptions: the built-in ones, and users' TOML files."""

from __future__ import annotations

import dataclasses
import functools
import os
import reprlib
import tomllib
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from configs.timing import TimingTable

__all__ = ["BUILT_IN", "DEFAULT", "Config", "ConfigError", "load"]

DEFAULT = "et-soc1"
BUILT_IN = {path.stem: path for path in sorted(Path(__file__).parent.glob("*.toml"))}

_KB, _MB, _GB = 1 << 10, 1 << 20, 1 << 30

_ALLOWED = {
    "shires": (range(1, 33), "a whole number from 1 to 32"),
    "dram_bytes": (
        range(128 * _MB, 32 * _GB + 1, _MB),
        "a number of bytes from 128 MB to 32 GB, in steps of 1 MB",
    ),
    "l2_bytes": (
        [1 << bits for bits in range(8, 24)],
        "a number of bytes from 256 to 8 MB that is a power of two",
    ),
    "l2scp_bytes": (
        range(64 * _KB, 8 * _MB + 1, 64 * _KB),
        "a number of bytes from 64 KB to 8 MB, in steps of 64 KB",
    ),
    "mhz": (range(1, 10_001), "a whole number from 1 to 10000"),
}


class ConfigError(ValueError):
    """A config cannot be read, or describes no possible chip."""


@dataclasses.dataclass(frozen=True)
class Config:
    """A chip. The L2 and L2 scratchpad sizes are per shire."""

    name: str
    shires: int
    dram_bytes: int
    l2_bytes: int
    l2scp_bytes: int
    mhz: int
    timing: Mapping[str, Any] = dataclasses.field(default_factory=dict, repr=False)

    def __post_init__(self) -> None:
        if not (isinstance(self.name, str) and self.name and self.name.isprintable()):
            raise ConfigError(f"name must be printable text, not {reprlib.repr(self.name)}")
        for key, (allowed, description) in _ALLOWED.items():
            value = getattr(self, key)
            if type(value) is not int or value not in allowed:
                raise ConfigError(f"{key} must be {description}, not {reprlib.repr(value)}")
        try:
            object.__setattr__(self, "timing", TimingTable(self.timing, _real_timing()))
        except ValueError as error:
            raise ConfigError(str(error)) from None

    @classmethod
    def from_dict(cls, values: Mapping[str, Any]) -> Config:
        """The inverse of `as_dict`. Every key is needed, except those of the timing."""
        if not isinstance(values, Mapping):
            raise ConfigError(f"a config is a table of values, not {reprlib.repr(values)}")
        keys = [field.name for field in dataclasses.fields(cls)]
        if unknown := [key for key in values if key not in keys]:
            raise ConfigError(f"unknown key {unknown[0]!r}; the keys are {', '.join(keys)}")
        if missing := [key for key in keys if key not in values and key != "timing"]:
            raise ConfigError(f"missing key {missing[0]!r}")
        return cls(**values)

    def as_dict(self) -> dict[str, Any]:
        return {**vars(self), "timing": dict(self.timing)}


def load(name_or_path: str | os.PathLike[str] = DEFAULT) -> Config:
    """Return a built-in config, or the real chip with the values of a TOML file laid over it."""
    if not isinstance(name_or_path, str | os.PathLike):
        raise ConfigError(f"a config is a name or a path, not {reprlib.repr(name_or_path)}")
    given = os.fspath(name_or_path)
    path = BUILT_IN.get(given, Path(given)) if isinstance(name_or_path, str) else Path(given)
    try:
        return Config.from_dict({"name": path.stem} | _read(BUILT_IN[DEFAULT]) | _read(path))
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
