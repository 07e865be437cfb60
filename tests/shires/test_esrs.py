"""The memory-mapped registers that user mode can reach."""

import pytest

OWN = 0xFF
CREDITS, BARRIERS, CODE_PREFETCH, DRAIN = 0x3400C0, 0x340100, 0x3402F8, 0x300100
BROADCAST = 0x1_3FF5_FFF0
MINIONS = 0x8000_0A05


def esr(shire, offset):
    return 0x1_0000_0000 + (shire << 22) + offset


def on_hart(hart, code):
    return f"li t0, {hart}; bne s0, t0, 1f; {code}; 1:"


def broadcast(offset, value, shires):
    target = offset >> 3 << 40 | shires
    return f"li t0, {BROADCAST}; li t1, {value}; sd t1, 0(t0); li t1, {target}; sd t1, 8(t0)"


def wake_all(counter, shires):
    """Every hart waits for a credit that hart 0 sends after whatever it sent before."""
    sends = [broadcast(CREDITS + 8 * counter + 16 * thread, -1, shires) for thread in (0, 1)]
    return f"{on_hart(0, ';'.join(['fence', *sends]))}; csrwi fcc, {counter}"


@pytest.mark.parametrize(("shire", "register"), [(OWN, 0), (0, 3), (1, 1), (1, 2)])
def test_a_credit_reaches_the_chosen_harts_and_counter(machine, shire, register):
    thread, counter = divmod(register, 2)
    send = f"li t0, {esr(shire, CREDITS + 8 * register)}; li t1, {MINIONS}; sd t1, 0(t0)"
    rows = machine.observe(
        f"{on_hart(0, send)}; {wake_all(1 - counter, 0b11)}; csrr s2, fccnb", shires=2
    )
    chosen = [64 * (shire % OWN) + 2 * n + thread for n in range(32) if MINIONS >> n & 1]
    assert [row[0] for row in rows] == [(hart in chosen) << 16 * counter for hart in range(128)]


def test_a_broadcast_writes_the_register_of_each_chosen_shire(machine):
    sends = f"{broadcast(BARRIERS + 8 * 7, 42, 0b1010)}; {broadcast(CREDITS + 16, 2, 0b0110)}"
    read = f"li t0, {esr(OWN, BARRIERS + 8 * 7)}; ld s2, 0(t0); csrr s3, fccnb"
    rows = machine.observe(f"{on_hart(0, sends)}; {wake_all(1, 0b1111)}; {read}", shires=4)
    assert [row[0] for row in rows] == [0] * 64 + [42] * 64 + [0] * 64 + [42] * 64
    assert [hart for hart, row in enumerate(rows) if row[1]] == [67, 131]


def test_a_barrier_counter_can_be_read_and_set(machine):
    [row] = machine.observe(
        f"""
        li t0, {esr(OWN, BARRIERS + 8 * 31)}; li t1, 0x105; sd t1, 0(t0); ld s2, 0(t0)
        li t1, 6 << 5 | 31; csrrw s3, flb, t1; ld s4, 0(t0); csrrw s5, flb, t1; ld s6, 0(t0)
        """,
        harts=1,
    )
    assert row[:5] == [5, 0, 6, 1, 0]


def test_another_shires_barrier_counter_can_be_set_and_read(machine):
    remote = f"li t0, {esr(1, BARRIERS)}; li t1, 9; sd t1, 0(t0); fence; ld s3, 0(t0)"
    read = f"li t0, {esr(OWN, BARRIERS)}; ld s2, 0(t0)"
    rows = machine.observe(f"{on_hart(0, remote)}; {wake_all(0, 0b11)}; {read}", shires=2)
    assert (rows[0][:2], rows[64][0]) == ([0, 9], 9)


def test_a_code_prefetch_finishes(machine):
    code = f"li t0, {esr(OWN, CODE_PREFETCH)}; auipc t1, 0; sd t1, 0(t0); ld s2, 0(t0)"
    assert machine.observe(code, harts=1)[0][0] == 1


@pytest.mark.parametrize(("command", "seen"), [(0xA01, 7), (0x301, 100)])
def test_only_a_drain_sends_a_partial_line_on(simulator, command, seen):
    drains = [
        f"""li t0, {esr(OWN, DRAIN + (bank << 13))}; li t1, {command}; sd t1, 0(t0)
        2: ld t1, 0(t0); srli t1, t1, 24; andi t1, t1, 255; addi t1, t1, -4; bnez t1, 2b"""
        for bank in range(4)
    ]
    store = "fbci.pi f0, 7; csrw tensor_store, s1; csrwi tensor_wait, 8"
    # The reader is in another shire, where its read cannot push the line out.
    read = "addi t0, x4, 128; fgwg.ps f1, f1(t0); fmv.x.w s2, f1"
    rows = simulator.observe(
        f"""{on_hart(0, ";".join([store, *drains]))}; {wake_all(0, 0b11)}
        {on_hart(64, read)}; {on_hart(64, broadcast(CREDITS + 8, 1, 1))}
        {on_hart(0, "csrwi fcc, 1")}""",
        shires=2,
    )
    assert rows[64][0] == seen
