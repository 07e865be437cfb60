"""One instruction between code that loads its operands from a record and stores its results."""

import re

import numpy as np

from shires.isa import INSTRUCTIONS
from tests.shires import operands
from tests.shires.instructions import (
    FREE_REGISTERS,
    READ_WRITE_CSRS,
    family,
    random_fields,
    spell,
)
from tests.shires.reference.hart import DYNAMIC

RECORD = np.dtype(
    [
        *((name, "u8") for name in ("rs1", "rs2", "rd", "x31", "masks", "fcsr", "csr", "skipped")),
        *((name, "u4", 8) for name in ("fs1", "fs2", "fs3", "fd")),
        # Only the instruction itself touches this, so it may go around the L1.
        ("target", "u1", 128),
    ]
)
OFFSETS = {name: RECORD.fields[name][1] for name in RECORD.names}
FLOATING = family("floating")


def add_case(program, rng, name, *, reads_flags=True, **fixed):
    instruction = INSTRUCTIONS[name]
    fixed |= {"offset": program.label(), "csr": rng.choice(READ_WRITE_CSRS)}
    values, registers = choose_registers(rng, name, fixed)
    spare = rng.choice([n for n in FREE_REGISTERS if n and n not in registers.values()])
    data = random_record(rng, name, program.harts)
    text, base = spell(name, values), base_of(name)
    setup, results = [], []

    def load(slot, write):
        setup.append(f"ld x{spare}, {OFFSETS[slot]}(x3); {write}")

    def keep(slot, read):
        results.append(f"{read}; sd x{spare}, {OFFSETS[slot]}(x3)")

    if "f" in {field.kind for field in instruction.fields.values()} or not instruction.standard:
        load("masks", f"mova.m.x x{spare}")
        if "md" in values or name == "mova.m.x":
            keep("masks", f"mova.x.m x{spare}")
    if "csr" in values:
        load("csr", f"csrrw x0, tensor_mask, x{spare}")
        keep("csr", f"csrrs x{spare}, tensor_mask, x0")
    if follows_frm(name, values) or "csr" in values:
        load("fcsr", f"srli x{spare}, x{spare}, 5; csrrw x0, frm, x{spare}")
    if reads_flags and (name in FLOATING or "csr" in values):
        load("fcsr", f"csrrw x0, fflags, x{spare}")
        keep("fcsr", f"csrrs x{spare}, fcsr, x0")
    # Of two operands in one register, the last loaded stays: that must be the address.
    for slot in sorted(registers, key=lambda slot: slot == base):
        setup.append(f"ld x{registers[slot]}, {OFFSETS[slot]}(x3)")
    vectors = [slot for slot in ("fd", "fs3", "fs2", "fs1") if slot in values]
    setup += [f"flq2 f{values[slot]}, {OFFSETS[slot]}(x3)" for slot in vectors]
    if "fd" in values:
        results.append(f"fsq2 f{values['fd']}, {OFFSETS['fd']}(x3)")

    code, displacement = text, values.get("imm", values.get("uimm", 0))
    if is_indirect_jump(name):
        target = 12 + instruction.size - displacement + rng.integers(2, size=program.harts)
        data[base] = target.astype(np.uint64)
        code = f"add x{registers[base]}, x{registers[base]}, x{spare}; {text}"
    elif base:
        aim(rng, data, name, base, displacement)
        setup.append(f"add x{registers[base]}, x{registers[base]}, x3")
    if is_indirect_jump(name) or "offset" in values or name == "auipc":
        # The code's address is unknown, so a link is kept as a distance.
        code = f"auipc x{spare}, 0; {code}; sd x0, {OFFSETS['skipped']}(x3); {fixed['offset']}:"
        if "rd" in registers:
            code += f"; sub x{registers['rd']}, x{registers['rd']}, x{spare}"
    if "rd" in registers:
        results.insert(0, f"sd x{registers['rd']}, {OFFSETS['rd']}(x3)")

    size = RECORD.itemsize if base else OFFSETS["target" if vectors else "fs1"]
    program.record(text, data.view(np.uint8).reshape(program.harts, -1)[:, :size])
    program.emit(";".join([*setup, code, *results]))


def follows_frm(name, values):
    return values.get("rm") == DYNAMIC or name == "fcvt.f16.ps"


def is_indirect_jump(name):
    return name in ("jalr", "c.jr", "c.jalr")


def base_of(name):
    """The slot of the register that holds an address, if there is one."""
    if is_indirect_jump(name):
        return "rs1"
    found = re.search(r"\((\w+)\)", " ".join(INSTRUCTIONS[name].operands))
    return found and found[1].replace("sp", "rs1").rstrip("p")


def choose_registers(rng, name, fixed):
    """The fields, and the x register for each slot. An address must not pass for data."""
    implied = {"x31": 31} if "cmpswap" in name else {"rd": 1} if name == "c.jalr" else {}
    if "sp" in name:
        implied = {"rd" if name == "c.addi16sp" else "rs1": 2}
    while True:
        values = random_fields(rng, name, **fixed)
        registers = implied | {key.rstrip("p"): n for key, n in values.items() if key[0] == "r"}
        registers.pop("rm", None)
        base = base_of(name)
        others = [0, *(n for slot, n in registers.items() if slot not in (base, "rd"))]
        if not base or registers[base] not in others:
            return values, registers


def random_record(rng, name, harts):
    data = operands.noise(rng, (harts, RECORD.itemsize), np.uint8).view(RECORD)[:, 0]
    data["rs1"], data["rs2"] = operands.integer_pair(rng, harts)
    data["rd"] = data["rs1"]  # a compressed instruction's first source
    data["masks"], data["fcsr"] = operands.masks(rng, harts), operands.float_controls(rng, harts)
    shape = harts, 8
    if name == "fcvt.ps.f16":
        data["fs1"] = operands.halves(rng, (harts, 16)).view(np.uint32)
    elif name in FLOATING and not name.startswith("fcvt.ps.pw"):
        data["fs1"], data["fs2"], data["fs3"] = operands.single_triple(rng, shape)
    else:
        data["fs1"], data["fs2"] = operands.integer_pair(rng, shape, np.uint32)
    if name.startswith("famo"):
        words = operands.singles(rng, (harts, 40))  # these have the integers' edges too
        data["fd"], data["target"] = words[:, :8], words[:, 8:].view(np.uint8)
    return data


def alignment(name):
    """What the local and global forms need. A plain access may lie anywhere."""
    if name in ("flwl.ps", "flwg.ps", "fswl.ps", "fswg.ps"):
        return 32
    found = re.fullmatch(r"(?:fg|fsc|s)([hw])[lg](?:\.ps)?|amo.*\.(.)|famo.*", name)
    return {"h": 2, "w": 4, "d": 8}[found[1] or found[2] or "w"] if found else 1


def aim(rng, data, name, base, displacement):
    """Make the access fall in the target, often across its two lines."""
    harts, step = len(data), alignment(name)
    start = rng.integers(32, 96, harts) // step * step
    data[base] = (OFFSETS["target"] + start - displacement).astype(np.uint64)
    if "fs1(rs2)" in INSTRUCTIONS[name].operands:
        data["fs1"] = (rng.integers(-32, 29, (harts, 8)) // step * step).astype(np.uint32)
    if "cmpswap" in name:
        for hart in range(harts):
            old = data["target"][hart, start[hart] :][:8].view(np.uint64)[0]
            data["x31"][hart] = old ^ np.uint64(rng.choice([0, 1, 1 << 40]))
