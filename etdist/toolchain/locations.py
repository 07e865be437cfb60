"""Where the SDK and the ziglang wheel's parts are."""

from __future__ import annotations

from pathlib import Path

import ziglang

TOOLCHAIN = Path(__file__).parent
SDK = TOOLCHAIN.parent / "sdk"
ISA = TOOLCHAIN.parent.parent / "shires" / "isa"

WHEEL = Path(ziglang.__file__).parent
ZIG = WHEEL / "zig"
WHEEL_LIB = WHEEL / "lib"


def is_shipped(path: Path) -> bool:
    """Whether a file comes with etdist, and so changes only when etdist does."""
    return path.is_relative_to(WHEEL) or path.is_relative_to(SDK)
