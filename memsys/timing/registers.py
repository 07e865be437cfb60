"""The narrow channel on which registers cross the mesh. Times are true ones."""

from typing import Annotated

from memsys.timing.calendar import Calendar, book
from memsys.timing.costs import LINKS, OUT, Costs
from noc.mesh import NODES
from noc.messages import MAX_SHIRES
from noc.native.primitives import bits, fill, lowest_bit
from noc.native.routines import inlined, routine
from noc.native.structs import Struct, StructArray, Words, size_of

PARTS = LINKS + MAX_SHIRES  # each link, and then each shire's way out
CALENDAR_BYTES = size_of(Calendar)


class RegisterChannel(Struct):
    served: Annotated[Words, PARTS]
    calendars: StructArray[Calendar]  # each is cleared at its first use, since most have none


@inlined
def _pass_through(channel: RegisterChannel, part: int, time: int, cost: int) -> int:
    if not channel.served[part]:
        fill(channel.calendars[part].pointer, 0, CALENDAR_BYTES)
    channel.served[part] += cost
    return book(channel.calendars[part], time, cost) + cost


@routine
def send_registers(
    channel: RegisterChannel, costs: Costs, sender: int, receiver: int, count: int, time: int
) -> int:
    """Return when the slowest part of their way has passed the last of them."""
    done = _pass_through(channel, LINKS + sender, time, count * costs.register_port)
    route = costs.routes[2 * (sender * NODES + receiver) + OUT]
    for leg in range(0, 32, 16):
        links = bits(route, leg + 8, 8)
        while links:
            link, links = bits(route, leg, 8) + lowest_bit(links), links & links - 1
            done = max(done, _pass_through(channel, link, time, count * costs.register_link))
    return done
