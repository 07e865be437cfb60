"""Names for the entries that a kernel left in the vendor's trace buffer."""

import struct
from collections.abc import Callable
from typing import Any

from etdist.firmware import trace

VALUES = {6: "<IQ", 7: "<II", 8: "<IH", 9: "<IB", 10: "<If"}  # by kind: a tag and a value
COUNTERS = {2: "compute counters", 4: "shire cache counters", 5: "memory shire counters"}
STRING, MEMORY, REGISTERS, REGION = 0, 11, 12, 16
LONGEST_NAME = 64


def describe(entry: trace.Entry, read: Callable[[int, int], bytes]) -> tuple[str, dict[str, Any]]:
    """A name and details. `read(address, nbytes)` gives the kernel's constants."""
    kind, payload = entry.kind, entry.payload.ljust(32, b"\0")
    words = struct.unpack_from(f"<{len(entry.payload) // 8}Q", payload)
    if kind == STRING:
        return _text(payload).rstrip("\n"), {}
    if kind in VALUES:
        tag, value = struct.unpack_from(VALUES[kind], payload)
        return f"value {tag}", {"value": str(value)}
    if kind in COUNTERS:
        return COUNTERS[kind], {"counts": words}
    if kind == REGION:
        function, _, is_start, region, line, name = struct.unpack_from("<2Q2HIQ", payload)
        details = {"region": region, "function": _text(read(function, LONGEST_NAME)), "line": line}
        title = _text(read(name, LONGEST_NAME)) or f"region {region}"
        return title, {**details, "starts": bool(is_start)}
    names = {MEMORY: "memory", REGISTERS: "registers"}
    return names.get(kind, f"trace entry of type {kind}"), {"words": list(map(hex, words))}


def _text(data: bytes) -> str:
    return data.partition(b"\0")[0].decode(errors="backslashreplace")
