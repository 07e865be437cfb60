"""Python's side of a machine's mailboxes. Calls and their results travel as pickles."""

import pickle
import traceback
from collections.abc import Callable
from typing import Any

import numpy as np

from etdist.host.cores import usable_cores
from noc import mailboxes
from noc.mailboxes import BOXES, HOST_BELL, LETTER, WHEN_ALL_ARE_IN, Letter, Topic
from noc.native.clocks import SECOND
from noc.native.sharing import SharedMemory, SharedName
from noc.native.structs import borrow, pointer_to


class Mail:
    def __init__(self, name: SharedName | None = None) -> None:
        """Without a `name`, the board is a new one."""
        self._memory = memory = SharedMemory(BOXES + 1, name)
        self.name, self.board = memory.name, mailboxes.Board(memory.windows[BOXES].start)
        self.room = mailboxes.Mailroom.of(board=self.board, windows=memory.windows[0])
        if not name:
            mailboxes.open_board(self.board, usable_cores())

    def close(self) -> None:
        mailboxes.close_board(self.board)

    def ask(self, boxes: int, topic: Topic, data: bytes = b"") -> None:
        """Only the host asks in this way, and only for mailboxes that have been handed back."""
        self._write(boxes, topic, data)
        mailboxes.ask(self.board, boxes, HOST_BELL)

    def call(self, boxes: int, method: str, *arguments: Any) -> None:
        self.ask(boxes, Topic.CALL, pickle.dumps((method, arguments), pickle.HIGHEST_PROTOCOL))

    def has_answers(self, seconds: float) -> bool:
        """Wait up to that long for all of them."""
        return mailboxes.await_answers(self.board, int(seconds * SECOND))

    def result(self, box: int) -> Any:
        """What a call returned or raised, once it has been answered."""
        value, error = _read(mailboxes.first_letter(self.room, box))
        if error:
            raise error
        return value

    def serve_call(self, letter: Letter, find: Callable[[str], Callable[..., Any]]) -> None:
        box = letter.box
        try:
            method, arguments = _read(letter)
            data = pickle.dumps((find(method)(*arguments), None), pickle.HIGHEST_PROTOCOL)
        except Exception as error:
            data = _pickle_error(error)
        self._write(1 << box, Topic.RESULT, data)
        mailboxes.answer(self.board, 1 << box, WHEN_ALL_ARE_IN)

    def _write(self, boxes: int, topic: Topic, data: bytes) -> None:
        source = pointer_to(np.frombuffer(data, np.uint8)) if data else 0
        mailboxes.add_letters(self.room, boxes, topic, 0, source, len(data))


def _read(letter: Letter) -> Any:
    return pickle.loads(borrow(letter.pointer + LETTER, letter.nbytes).data)


def _pickle_error(error: Exception) -> bytes:
    """An actor that gave no answer would be waited for forever, so any error must get through."""
    try:
        return pickle.dumps((None, error))
    except Exception:
        return pickle.dumps((None, RuntimeError("".join(traceback.format_exception(error)))))
