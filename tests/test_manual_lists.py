"""The manual lists today's instructions and calls."""

from shires.isa import INSTRUCTIONS
from tests.manual_lists import PAGE, current_page


def test_the_lists_are_current():
    assert PAGE.read_text() == current_page(), "run `python -m tests.manual_lists`"


def test_the_lists_have_every_kind_of_entry():
    calls = [
        "tensor_store_scp(line_step, first_line, rows, address, stride)",  # over two lines
        "atomic_load_local_{8,16,32,64}(address)",  # defined by a macro
        "et_memcpy(target, source, size)",  # in the library
        "et_printf(...)",
        "WAIT_CACHEOPS",
        "hart::barrier(minions)",
        "fcc_send(thread, counter, minions)",  # Erbium's
    ]
    text = PAGE.read_text()
    assert [each for each in (*INSTRUCTIONS, *calls) if f"`{each}`" not in text] == []
