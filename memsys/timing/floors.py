"""Tells each shire the time of the earliest hart in the others, so that none runs far ahead."""

from typing import Annotated

from memsys.timing.costs import NEVER
from memsys.timing.records import Note, send_note
from noc.messages import MAX_SHIRES, Link, Message, source_of, tag_of
from noc.native.routines import inlined, routine
from noc.native.structs import Struct, Words


class Floors(Struct):
    in_flight: int
    owed: int  # a mask of the shires that await an answer
    times: Annotated[Words, MAX_SHIRES]
    wanted: Annotated[Words, MAX_SHIRES]  # 0 for a shire that is not launched
    told: Annotated[Words, MAX_SHIRES]


@routine
def open_floors(floors: Floors, launched: int) -> None:
    floors.in_flight = NEVER
    for shire in range(MAX_SHIRES):
        floors.told[shire] = 0
        floors.times[shire], floors.wanted[shire] = NEVER, NEVER * (launched >> shire & 1)


@inlined
def take_floor(floors: Floors, message: Message) -> None:
    shire = source_of(message)
    if tag_of(message) == Note.IN_FLIGHT:
        floors.in_flight = min(floors.in_flight, message.detail)
        floors.owed |= 1 << shire
        return
    floors.times[shire], floors.wanted[shire] = message.detail, message.subject
    if message.detail == NEVER:
        floors.told[shire] = 0  # as the shire itself assumes, once it wakes


@routine
def tell_floors(floors: Floors, link: Link) -> None:
    """Only to the shires that it holds back or lets go, so that a hang is still silence."""
    lowest = second = floors.in_flight
    for shire in range(MAX_SHIRES):
        second = min(second, max(lowest, floors.times[shire]))
        lowest = min(lowest, floors.times[shire])
    for shire in range(MAX_SHIRES):
        others = second if floors.times[shire] == lowest else lowest
        is_news = others < floors.told[shire] or others >= floors.wanted[shire] < NEVER
        if floors.times[shire] < NEVER and (is_news or floors.owed >> shire & 1):
            floors.told[shire] = others
            send_note(link, shire, Note.OTHERS, 0, others)
    floors.in_flight, floors.owed = NEVER, 0
