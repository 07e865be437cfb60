"""The description of a chip, which every layer reads."""

import dataclasses
import reprlib
from collections.abc import Mapping
from typing import Any

from noc.config.timing import TimingTable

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
    timing: Mapping[str, Any] = dataclasses.field(repr=False)

    def __post_init__(self) -> None:
        if not (isinstance(self.name, str) and self.name and self.name.isprintable()):
            raise ConfigError(f"name must be printable text, not {reprlib.repr(self.name)}")
        for key, (allowed, description) in _ALLOWED.items():
            value = getattr(self, key)
            if type(value) is not int or value not in allowed:
                raise ConfigError(f"{key} must be {description}, not {reprlib.repr(value)}")
        try:
            object.__setattr__(self, "timing", TimingTable(self.timing))
        except ValueError as error:
            raise ConfigError(str(error)) from None

    def as_dict(self) -> dict[str, Any]:
        return {**vars(self), "timing": dict(self.timing)}
