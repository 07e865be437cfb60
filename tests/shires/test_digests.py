"""A stored digest holds only for its own program and result."""

import dataclasses

import numpy as np
import pytest

from shires.isa import INSTRUCTIONS
from tests.shires.digests import Digests
from tests.shires.program import Program


def doubling(statement="add x5, x5, x5", value=1):
    program = Program()
    program.record("a number", np.full((program.harts, 1), value))
    program.emit(f"ld x5, 0(x3); {statement}; sd x5, 0(x3)")
    return program


@pytest.fixture
def digests(tmp_path):
    (tmp_path / "digests.json").write_text("{}")
    digests = Digests(tmp_path, tmp_path / "digests.json")
    digests.renew("doubling", doubling(), b"result")
    digests.check("doubling", doubling(), b"result")
    return digests


def test_another_result_fails(digests):
    with pytest.raises(pytest.fail.Exception, match="other bytes on sys_emu"):
        digests.check("doubling", doubling(), b"resulT")


@pytest.mark.parametrize(
    ("name", "program", "cause"),
    [
        ("doubling", doubling(statement="slli x5, x5, 1"), "has changed"),
        ("doubling", doubling(value=2), "has changed"),
        ("halving", doubling(), "has no digest"),
    ],
)
def test_another_program_fails_and_says_how_to_renew(digests, name, program, cause):
    with pytest.raises(pytest.fail.Exception, match=rf"{cause}.*\n.*SYS_EMU="):
        digests.check(name, program, b"result")


def test_another_encoding_makes_another_program(digests, monkeypatch):
    add = INSTRUCTIONS["add"]
    monkeypatch.setitem(INSTRUCTIONS, "add", dataclasses.replace(add, match=add.match ^ 1 << 29))
    with pytest.raises(pytest.fail.Exception, match="has changed"):
        digests.check("doubling", doubling(), b"result")
