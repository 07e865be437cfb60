"""Copies between the host and a card, and between cards."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from etdist.api.buffers import Buffer
from etdist.errors import InputError
from etdist.ops.dtypes import bytes_of, float32, q8_0
from etdist.ops.strided import Strided


def upload(target: Strided, values: NDArray[Any]) -> None:
    """Queue a copy from the host into a new array in DRAM."""
    assert target.storage.buffer
    if target.size:
        target.card.last = target.card.stream.write(target.storage.buffer, values)


def download(source: Strided) -> NDArray[Any]:
    """Wait for the card, and give the elements. Those of Q8_0 come as fp32."""
    source = source.copied(float32) if source.dtype is q8_0 else _in_one_piece(source)
    buffer, offset, nbytes = _bytes_in_dram(source)
    copy = source.card.stream.download(buffer, offset=offset, nbytes=nbytes)
    source.card.wait()
    return np.reshape(copy.wait().view(source.dtype), source.shape)


def send(moves: list[tuple[Strided, Strided]]) -> None:
    """Queue copies from sources to targets of the same shapes and types, on any cards.

    All start once their sources are ready, so the cards send and receive at the same time.
    """
    local = [move for move in moves if move[0].card is move[1].card]
    remote = [move for move in moves if move[0].card is not move[1].card and move[0].size]
    for target, source in remote:
        if not target.card.shares_machine_with(source.card):
            raise InputError("arrays move only between the cards of one Machine; use np.asarray")
    pieces = {id(source): _in_one_piece(source) for _, source in remote}
    ready = {card: card.last for card in {source.card for _, source in remote}}
    landings, copies = [], []
    for target, given in remote:
        source, stream = pieces[id(given)], target.card.stream
        landing = target if _is_one_piece(target) else target.new(target.shape, target.dtype)
        to, offset, nbytes = _bytes_in_dram(landing)
        buffer, source_offset, _ = _bytes_in_dram(source)
        if written := ready[source.card]:
            stream.wait_for(written)
        copy = stream.copy(to, buffer, offset=offset, source_offset=source_offset, nbytes=nbytes)
        target.card.last = copy
        copies.append((source.card, copy))
        if landing is not target:
            landings.append((target, landing))
    for target, source in [*local, *landings]:
        target.assign(source)
    # Until then, the sender must not write to that memory.
    for sender, copy in copies:
        sender.stream.wait_for(copy)


def _is_one_piece(x: Strided) -> bool:
    return x.is_flat and x.storage.buffer is not None


def _in_one_piece(x: Strided) -> Strided:
    return x if _is_one_piece(x) else x.copied()


def _bytes_in_dram(x: Strided) -> tuple[Buffer, int, int]:
    """The buffer, an offset and a count."""
    buffer = x.storage.buffer
    assert buffer
    return buffer, (x.address - buffer.address) * bool(x.size), bytes_of(x.dtype, x.size)
