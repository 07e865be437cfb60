"""The checker, the timing model and the views, on whole programs."""

import json
import re
import shutil
import sys
from pathlib import Path

import etdist


def program(body):
    head = "from tests.etdist.card.host import *\ncard = Card().load()\n"
    return "--", sys.executable, "-c", head + body


CYCLES = "def cycles(tag): return unpack_from('<3Q', card.wait(tag)[1])[1]\n"
PING_PONG = """
peer = Card(1).load()
waiting = peer.launch(WAIT, 5)
card.launch(ADD, 5)
card.copy(PEER_READ, (WORDS, WORDS, 4, 1), flags=BARRIER)
print(peer.status(waiting), peer.word())
"""


def test_a_race_is_merged_saved_and_fails_the_command(execute):
    body = "for value in 1, 2: card.run(RACE, value, shires=3)\ncard.run(ADD)"
    status, output, remarks = execute("--check", *program(body))
    assert (status, output) == (1, "") and "the check has 1 finding" in remarks
    assert "kernel.c:13" in remarks and "etdist replay deeds.etrun --check" in remarks
    assert [race.kind for race in etdist.replay("deeds.etrun", check=True).races] == [
        "false sharing"
    ]


def test_a_copy_races_unless_a_barrier_or_a_response_orders_it(execute):
    body = """
card.launch(RACE, 1); card.word()
card.run(RACE, 2); card.word(flags=0)
card.launch(SHOW_STACK); card.word(flags=0)
"""
    status, output, _ = execute("--json", *program(body))
    [race] = json.loads(output)["races"]
    assert status == 1 and "kernel.c" in str(race) and "kernel.c:13" not in str(race)


def test_timing_gives_a_table_cycles_a_timeline_and_a_record(execute):
    body = CYCLES + "card.write(WORDS, bytes(4))\n"
    body += "print(*(cycles(card.launch(ADD, shires=n)) for n in (1, 3)))"
    options = "--timing", "--check", "--trace=t.json", "--profile", "--record=all.etrun"
    status, output, remarks = execute(*options, *program(body))
    again = etdist.replay("all.etrun")
    assert status == 0 and list(map(int, output.split())) == [run.cycles for run in again.runs]
    assert re.search(r"100.0% +2 .* deeds\.elf", remarks) and "deeds.elf: kernel.c:" in remarks
    events = json.loads(Path("t.json").read_text())["traceEvents"]
    assert sum("deeds.elf" in event["name"] for event in events) == 2


def test_only_the_chosen_launches_get_the_tools(execute, kernel):
    Path("kernels").mkdir()
    shutil.copy(kernel, "kernels/mine.elf")
    body = "for deed in RACE, ADD, ADD, RACE: card.run(deed, shires=3)"
    options = "--check", "--report=r.html", "--symbols=kernels", "--trace=t.json"
    status, _, remarks = execute(*options, "--kernel=mi*", "--launches=1..2", *program(body))
    assert status == 0 and "counts only the 2 that were timed" in remarks
    traces = sorted(path.name for path in Path().glob("*.json"))
    assert traces == ["t-launch-1.json", "t-launch-2.json", "t.json"]
    assert "mine.elf, launch 2, the last of 2" in Path("r.html").read_text(encoding="utf-8")


def test_a_choice_of_no_launch_is_an_error(execute):
    status, _, remarks = execute("--check", "--kernel=other", *program("card.run(ADD)"))
    assert status == 2 and "chose no launch; the kernels: deeds.elf" in remarks


def test_a_timed_kernel_waits_for_another_card(execute):
    status, output, remarks = execute("--cards=2", "--timing", *program(PING_PONG))
    assert (status, output) == (0, "0 10\n") and "4 bytes between cards" in remarks


def test_a_seed_gives_the_same_on_both_engines(execute):
    body = (
        CYCLES + "print([(cycles(card.launch(RACE, n, shires=3)), card.word()) for n in range(6)])"
    )
    local = execute("--seed=4", *program(body))
    assert local[0] == 0 and local[:2] == execute("--seed=4", "--engine=ray", *program(body))[:2]


def test_a_kernel_that_still_waits_at_the_end_is_explained(execute):
    body = "card.launch(WAIT, 3); card.word(flags=0); import time; time.sleep(1)"
    status, _, remarks = execute("--patience=600", *program(body))
    assert status == 0 and "the kernel hangs" in remarks and "kernel.c:17" in remarks


def test_a_baseline_lets_the_program_pass_and_sarif_keeps_the_finding(execute):
    racing = program("card.run(RACE, 1, shires=3)")
    assert execute("--write-baseline=b.json", *racing)[0] == 0
    status, _, remarks = execute("--baseline=b.json", "--sarif=out.sarif", *racing)
    assert status == 0 and "1 finding accepted by the baseline" in remarks
    [result] = json.loads(Path("out.sarif").read_text())["runs"][0]["results"]
    assert result["suppressions"]
