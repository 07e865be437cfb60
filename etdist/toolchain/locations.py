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
