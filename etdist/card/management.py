"""The card's service processor, which says what the card is. Power and heat are not modelled."""

from enum import IntEnum
from struct import Struct, pack

from etdist.card.firmware import Firmware
from etdist.card.protocol import FIRMWARE_VERSION, HEADER

WATTS = 25
ASSET_BYTES = 256
OUTCOME = Struct("<8xi4x")  # after the time that it took
FAILED = 1


class Id(IntEnum):
    MANUFACTURER = 0
    PART_NUMBER = 1
    SERIAL_NUMBER = 2
    CHIP_REVISION = 3
    MEMORY_SIZE = 7
    MODULE_REVISION = 8
    FORM_FACTOR = 9
    MEMORY_TYPE = 11
    FIRMWARE_VERSIONS = 14
    BOOT_STATUS = 16
    POWER_LIMIT = 25
    PCIE_ERRORS = 45
    DRAM_ERRORS = 47
    SRAM_ERRORS = 48
    RESET_CHIP = 52
    FREQUENCIES = 53
    CONTROL_STATISTICS = 62
    FIRMWARE_ERRORS = 63
    RESET_MASTER = 64
    CONTROL_TRACE = 66
    CONFIGURE_TRACE = 67
    CACHE_SIZES = 69


def respond(firmware: Firmware, message: bytes) -> bytes:
    """Here a response has the id of its command."""
    _, tag, kind, _ = HEADER.unpack_from(message)
    if kind in (Id.RESET_CHIP, Id.RESET_MASTER):
        firmware.abort_all()
    payload = _payloads(firmware).get(kind)
    if payload is None:
        firmware.tools.warn(f"the management command {kind} is not modelled, so it fails")
    body = OUTCOME.pack(FAILED * (payload is None)) + (payload or bytes(8))
    return HEADER.pack(len(body), tag, kind, 0) + body


def _payloads(firmware: Firmware) -> dict[int, bytes]:
    config = firmware.config
    assets = {
        Id.MANUFACTURER: b"etdist",
        Id.PART_NUMBER: b"",
        Id.SERIAL_NUMBER: pack("<Q", firmware.number),
        Id.CHIP_REVISION: b"0",
        Id.MEMORY_SIZE: pack("<B", config.dram_bytes >> 30),
        Id.MODULE_REVISION: b"",
        Id.FORM_FACTOR: pack("<B", 1),  # PCIe
        Id.MEMORY_TYPE: b"LPDDR4X",
    }
    version = int.from_bytes([*FIRMWARE_VERSION, 0])
    caches = config.l2scp_bytes, config.l2_bytes, int(config.timing["l3_bytes"])
    payloads = {kind: text.ljust(ASSET_BYTES, b"\0") for kind, text in assets.items()} | {
        Id.FIRMWARE_VERSIONS: pack("<8x4I8x", *[version] * 4),
        Id.POWER_LIMIT: pack("<B7x", WATTS),
        Id.FREQUENCIES: pack("<I20x", config.mhz),  # only the minions' clock is modelled
        Id.CACHE_SIZES: pack("<3H2x", *(each * config.shires >> 20 for each in caches)),
    }
    # The others have no errors to count, or only succeed.
    return {kind: payloads.get(kind, bytes(8)) for kind in Id}
