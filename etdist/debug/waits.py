"""What a waiting hart is said to do, in GDB and in a timeline."""

from memsys.state import Wait

WAITS = {
    Wait.LINE: "waiting for a line",
    Wait.ACK: "waiting for its writes",
    Wait.REPLY: "waiting for a reply",
    Wait.CREDIT: "waiting for a credit",
    Wait.COOPERATION: "waiting for a cooperative load",
    Wait.TRANSFER: "waiting for its tensor partner",
    Wait.CHANGE: "spinning",
    Wait.INTERRUPT: "waiting for an interrupt",
}
