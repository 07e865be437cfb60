"""What a shire does with the messages of a timed run."""

from memsys.state import HARTS_PER_SHIRE
from memsys.timing.records import Note
from memsys.timing.shire_cache import date_scratchpad_line
from noc.messages import Message, tag_of
from noc.native.primitives import bits
from noc.native.routines import routine
from shires.timing.state import ShireTimer, likely_time, true_time
from shires.timing.sync import date_credits, date_transfer

ENOUGH = 16  # records, to expect that the next ones fare the same


@routine
def take_timing_message(shire: ShireTimer, message: Message) -> None:
    note, rest, time = tag_of(message) & 15, tag_of(message) >> 4, message.detail
    if note == Note.LAG:
        timer = shire.timers[rest & HARTS_PER_SHIRE - 1]
        me = timer.me
        me.lag_per_record = (time - me.lag) // message.subject * (message.subject >= ENOUGH)
        shire.cache.doubt = max(time - me.lag, shire.cache.doubt * 63 >> 6)
        me.lag, me.is_calm = time, bits(rest, 6, 1)
        if bits(rest, 7, 1):
            shire.cache.last_meeting = max(shire.cache.last_meeting, true_time(timer))
        me.woven += message.subject
        shire.likely_times[me.index] = likely_time(timer)
    elif note == Note.OTHERS:
        shire.others = time
    elif note == Note.WRITTEN:
        date_scratchpad_line(shire.cache, message.subject, time)
    elif note == Note.STARVED:
        shire.cache.starved_sub_bank, shire.cache.starved_until = message.subject, time
    elif note == Note.CREDIT:
        date_credits(shire, rest, message.subject, time)
    else:
        date_transfer(shire, message.subject, rest, time)
