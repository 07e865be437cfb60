"""Copies between the cards of a machine. Each card does its half while its chip stands still."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import NamedTuple

from etdist.driver.commands import Command, PeerStep
from etdist.driver.dispatcher import Dispatcher
from memsys.storage.store import Bytes
from noc.native.interrupts import uninterrupted


class PeerCopy(NamedTuple):
    source: Dispatcher
    read: Callable[[], Bytes]
    target: Dispatcher
    write: Callable[[Bytes], object]


def give_copies(here: Dispatcher, copies: Sequence[PeerCopy], last: Command) -> None:
    """They take their turn in the queue of `last`, which waits for them and has their outcome."""
    queue = last.queue
    steps = [(here, Command(None, queue=queue, is_barrier=last.is_barrier))]
    for copy in copies:
        read = PeerStep(copy.read, origin=queue)
        write = PeerStep(partial(_write, copy, read), origin=queue, source=copy.source.queues.card)
        for dispatcher, step in (copy.source, read), (copy.target, write):
            step.after, step.clash = steps[-1][1], dispatcher.clash_with_peer
            steps.append((dispatcher, step))
    last.after, last.is_barrier = steps[-1][1], not queue.is_cards
    with uninterrupted(), here.queues.lock:
        for dispatcher, command in *steps, (here, last):
            dispatcher.submit(command)


def _write(copy: PeerCopy, read: PeerStep) -> None:
    copy.write(read.result())
