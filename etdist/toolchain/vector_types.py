"""Compiles eight-lane vector types to packed instructions, which LLVM does not know.

The optimiser sees real vectors, so it keeps them whole in arrays, structs and calls. Afterwards
this pass holds each in a float, and turns operations on it into asm statements. A lane of a
comparison's result is all ones or all zeros. An operation with no packed form stays as it is, for
LLVM to do lane by lane, and its operands and result pass through a stack slot.
"""

from __future__ import annotations

import itertools
import re
import struct
from collections.abc import Sequence

from etdist.toolchain import ir
from etdist.toolchain.ir import Instruction, Operand

_FLOATS, _INTEGERS, _FLAGS = "<8 x float>", "<8 x i32>", "<8 x i1>"
_VECTOR = re.compile("|".join((_FLOATS, _INTEGERS, _FLAGS)))
_REQUEST = 'module asm "# etdist simd"'
_SLOT = "%et.slot"

# {0} is the result, and the operands follow.
_PACKED = {
    **{name: f"{name}.ps {{0}}, {{1}}, {{2}}" for name in ("fadd", "fsub", "fmul")},
    **{
        name: f"f{name}.pi {{0}}, {{1}}, {{2}}"
        for name in ("add", "sub", "mul", "and", "or", "xor")
    },
    "shl": "fsll.pi {0}, {1}, {2}",
    "lshr": "fsrl.pi {0}, {1}, {2}",
    "ashr": "fsra.pi {0}, {1}, {2}",
    "fneg": "fsgnjn.ps {0}, {1}, {1}",
    "sitofp": "fcvt.ps.pw {0}, {1}",
    "uitofp": "fcvt.ps.pwu {0}, {1}",
    "fptosi": "fcvt.pw.ps {0}, {1}, rtz",
    "fptoui": "fcvt.pwu.ps {0}, {1}, rtz",
    "llvm.fma": "fmadd.ps {0}, {1}, {2}, {3}",
    "llvm.fmuladd": "fmadd.ps {0}, {1}, {2}, {3}",
    "llvm.fabs": "fsgnjx.ps {0}, {1}, {1}",
    "llvm.copysign": "fsgnj.ps {0}, {1}, {2}",
    "llvm.minnum": "fmin.ps {0}, {1}, {2}",
    "llvm.maxnum": "fmax.ps {0}, {1}, {2}",
    "llvm.smin": "fmin.pi {0}, {1}, {2}",
    "llvm.smax": "fmax.pi {0}, {1}, {2}",
    "llvm.umin": "fminu.pi {0}, {1}, {2}",
    "llvm.umax": "fmaxu.pi {0}, {1}, {2}",
    "fcmp oeq": "feq.ps {0}, {1}, {2}",
    "fcmp olt": "flt.ps {0}, {1}, {2}",
    "fcmp ole": "fle.ps {0}, {1}, {2}",
    "fcmp ogt": "flt.ps {0}, {2}, {1}",
    "fcmp oge": "fle.ps {0}, {2}, {1}",
    "icmp eq": "feq.pi {0}, {1}, {2}",
    "icmp slt": "flt.pi {0}, {1}, {2}",
    "icmp sle": "fle.pi {0}, {1}, {2}",
    "icmp sgt": "flt.pi {0}, {2}, {1}",
    "icmp sge": "fle.pi {0}, {2}, {1}",
    "icmp ult": "fltu.pi {0}, {1}, {2}",
    "icmp ugt": "fltu.pi {0}, {2}, {1}",
}
_OPPOSITES = {
    "fcmp": {"une": "oeq", "uge": "olt", "ugt": "ole", "ule": "ogt", "ult": "oge"},
    "icmp": {"ne": "eq", "uge": "ult", "ule": "ugt"},
}
_PACKED |= {
    f"{opcode} {name}": _PACKED[f"{opcode} {opposite}"] + "; fnot.pi {0}, {0}"
    for opcode, opposites in _OPPOSITES.items()
    for name, opposite in opposites.items()
}
_WITH_IMMEDIATE = {
    "add": ("faddi.pi", range(-512, 512)),
    "and": ("fandi.pi", range(-512, 512)),
    "shl": ("fslli.pi", range(32)),
    "lshr": ("fsrli.pi", range(32)),
    "ashr": ("fsrai.pi", range(32)),
}
_UNDEFINED = ("undef", "poison")


def has_vector_types(text: str) -> bool:
    """Other files' vectors are left to scalar code, which does not depend on the mask in m0."""
    return _REQUEST in text or any(_VECTOR.search(asm[0]) for asm in ir.asm_statements(text))


def keep_vector_stores(text: str) -> str:
    """Stop the optimiser from turning vector stores into the slower memset and memcpy."""
    return re.sub(
        r"(?m)^attributes #\d+ = \{", r'\g<0> "no-builtin-memset" "no-builtin-memcpy"', text
    )


def lower_vector_types(text: str) -> str:
    constants: dict[Operand, str] = {}

    def lower(function: re.Match[str]) -> str:
        has_vectors = _VECTOR.search(function[0])
        return _Function(function[0], constants).lowered() if has_vectors else function[0]

    text = ir.FUNCTION.sub(lower, text)
    return text + "".join(
        f"{name} = private unnamed_addr constant {value}, align 32\n"
        for value, name in constants.items()
    )


def _held_type(kind: str) -> str:
    return _VECTOR.sub("float", kind)


def _is_held(kind: str) -> bool:
    """A vector, or the flat struct that an asm statement with several outputs gives."""
    is_struct = kind.startswith("{") and not re.search(r"[{\[]", kind[1:])
    return bool(_VECTOR.search(kind) if is_struct else _VECTOR.fullmatch(kind))


def _splat_bits(value: str) -> int | None:
    """The bits in every lane of a constant, as a signed number, if its lanes are equal."""
    if value == "zeroinitializer":
        return 0
    found = re.fullmatch(r"splat \((\w+) ([-+.\w]+)\)", value)
    if not found:
        return None
    kind, text = found.groups()
    if kind != "float":
        return -(text == "true") if kind == "i1" else int(text)
    # LLVM spells some floats as the bits of a double.
    number = struct.unpack(">d", int(text, 16).to_bytes(8))[0] if "x" in text else float(text)
    return int.from_bytes(struct.pack(">f", number), signed=True)


class _Function:
    """The float that holds a vector %x is %et.held.x. A value may exist in both forms."""

    def __init__(self, text: str, constants: dict[Operand, str]) -> None:
        self.lines = text.split("\n")
        self.constants = constants
        self.instructions = {
            index: parsed for index, line in enumerate(self.lines) if (parsed := ir.parse(line))
        }
        self.definitions = {each.result: i for i, each in self.instructions.items() if each.result}
        self.users: dict[str, list[Instruction]] = {}
        for each in self.instructions.values():
            for operand in each.operands:
                self.users.setdefault(operand.value, []).append(each)
        self.names = (f"%et.t{number}" for number in itertools.count())
        self.wanted: dict[str, str] = {}
        """The type of each value that some packed instruction takes."""
        self.code: list[str] = []
        self.location = ""
        self.block_constants: dict[Operand, str] = {}
        self.before: dict[int, list[str]] = {}
        """Code to put ahead of a line."""
        self.uses_slot = False

    def lowered(self) -> str:
        replaced: dict[int, list[str]] = {}
        for index, line in enumerate(self.lines):
            if index not in self.instructions:
                if not line.startswith(" "):
                    self.block_constants = {}
                continue
            self.code, self.location = [], self.instructions[index].location
            if _VECTOR.search(line) and self._lower(self.instructions[index], index):
                replaced[index] = self.code
        self._convert(replaced)

        gone = {self.instructions[index].result for index in replaced}
        lines = []
        for index, line in enumerate(self.lines):
            lines += self.before.get(index, [])
            is_stale = "#dbg_" in line and not gone.isdisjoint(re.findall(f"%{ir.NAME}", line))
            lines += replaced.get(index, [] if is_stale else [line])
        slot = [f"  {_SLOT} = alloca {_INTEGERS}, align 16"] if self.uses_slot else []
        return ir.add_at_entry("\n".join(lines), slot)

    def _convert(self, replaced: dict[int, list[str]]) -> None:
        """Give each value the form that its definition lacks, if an instruction takes that."""
        held = {self.instructions[index].result for index in replaced}
        plain = {
            operand.value: operand.type or each.operands[0].type
            for index, each in self.instructions.items()
            if index not in replaced
            for operand in each.operands
            if operand.value in held
        }
        # A lowered instruction with a scalar result has defined that under its own name.
        needs = {name: kind for name, kind in plain.items() if _is_held(kind)}
        needs |= {name: kind for name, kind in self.wanted.items() if name not in held}
        for name, kind in needs.items():
            index = self.definitions.get(name, 0) + 1
            while index not in self.instructions or self.instructions[index].opcode == "phi":
                index += 1
            self.code, self.location = [], self.instructions[index].location
            if name in held:
                self._copy(name, kind, self._release(Operand(kind, _held_name(name))))
            else:
                self._copy(_held_name(name), _held_type(kind), self._hold(Operand(kind, name)))
            self.before[index] = self.code + self.before.get(index, [])

    def _lower(self, each: Instruction, index: int) -> bool:
        """Emit the packed form of an instruction, if it has one."""
        opcode, operands = each.opcode, each.operands
        target = _held_name(each.result)
        if each.callee == "asm":
            self._lower_asm(each, self.lines[index])
        elif opcode == "phi" and _is_held(each.type):
            self._lower_phi(each)
        elif opcode in ("select", "freeze", "extractvalue", "insertvalue"):
            return self._lower_copy(each)
        elif opcode == "load" and each.type in (_FLOATS, _INTEGERS):
            self._copy(target, "float", self._load(operands[0], "volatile" in each.flags))
        elif opcode == "store" and each.type in (_FLOATS, _INTEGERS):
            self._store(self._held(operands[0]), operands[1], "volatile" in each.flags)
        elif opcode == "extractelement" and each.type != _FLAGS and _is_held(each.type):
            return self._lower_extract(each)
        elif value := self._packed(each):
            self._copy(target, "float", value)
        else:
            return False
        return True

    def _packed(self, each: Instruction) -> str | None:
        """The result of an operation from vectors to a vector."""
        opcode, operands = each.opcode, each.operands
        if not _VECTOR.fullmatch(each.type) or not operands:
            return None
        if opcode in ("insertelement", "shufflevector"):
            return self._rearrange(each)
        operands = [Operand(kind or each.type, value) for kind, value in operands]
        if not all(_VECTOR.fullmatch(operand.type) for operand in operands):
            return None
        if opcode in ("bitcast", "sext"):
            return self._held(operands[0])
        if opcode == "zext":
            return self._compute("fandi.pi {0}, {1}, 1", operands)
        has_flags = _FLAGS in (each.type, operands[0].type)
        if has_flags and opcode not in ("and", "or", "xor"):
            return None

        bits = _splat_bits(operands[-1].value)
        if opcode in _WITH_IMMEDIATE and bits is not None and bits in _WITH_IMMEDIATE[opcode][1]:
            mnemonic = _WITH_IMMEDIATE[opcode][0]
            return self._compute(f"{mnemonic} {{0}}, {{1}}, {bits}", operands[:1])
        if opcode == "xor" and bits == -1:
            return self._compute("fnot.pi {0}, {1}", operands[:1])
        name = f"{opcode} {each.flags[-1]}" if opcode in _OPPOSITES else opcode
        template = _PACKED.get(each.callee[1:].rpartition(".")[0] if each.callee else name)
        return template and self._compute(template, operands)

    def _rearrange(self, each: Instruction) -> str | None:
        source, other, selector = each.operands
        if source.type != each.type or each.type == _FLAGS:
            return None
        if each.opcode == "insertelement":
            return self._broadcast(other, each) if source.value in _UNDEFINED else None
        if selector.value == "zeroinitializer" and self._is_broadcast(source.value):
            return self._held(source)
        picks = re.findall(r"i32 (\d+)", selector.value)
        low, high = [int(pick) for pick in picks[:4]], [int(pick) - 4 for pick in picks[4:]]
        if low != high or not low or max(low) > 3 or len(picks) != 8:
            return None
        order = sum(pick << 2 * lane for lane, pick in enumerate(low))
        return self._compute(f"fswizz.ps {{0}}, {{1}}, {order}", [source])

    def _is_broadcast(self, value: str) -> bool:
        """Setting one lane of an undefined vector sets all of them here."""
        each = self._definition(value)
        return bool(each and each.opcode == "insertelement" and each.operands[0][1] in _UNDEFINED)

    def _broadcast(self, scalar: Operand, user: Instruction) -> str:
        load = self._definition(scalar.value)
        if load and load.opcode == "load" and not load.flags and self.users[scalar.value] == [user]:
            # The load moves no further, because a store may follow it.
            code, self.code, self.location = self.code, [], load.location
            address = f"ptr elementtype(i32) {load.operands[0].value}"
            value = self._asm("float", "fbc.ps $0, $1", "=f,*m", [address])
            self.before.setdefault(self.definitions[scalar.value], []).extend(self.code)
            self.code, self.location = code, user.location
            return value
        bits = self._emit(f"bitcast {scalar} to i32")
        return self._asm("float", "fbcx.ps $0, $1", "=f,r", [f"i32 {bits}"])

    def _lower_extract(self, each: Instruction) -> bool:
        vector, lane = each.operands
        if not lane.value.isdigit() or int(lane.value) > 7:
            return False
        kind, source = "float" if each.type == _FLOATS else "i32", [f"float {self._held(vector)}"]
        if (kind, lane.value) == ("float", "0"):
            self._copy(each.result, kind, self._asm(kind, "fmv.s $0, $1", "=f,f", source))
        else:
            bits = self._asm("i32", f"fmvs.x.ps $0, $1, {lane.value}", "=r,f", source)
            self._emit(f"bitcast i32 {bits} to {kind}", each.result)
        return True

    def _lower_copy(self, each: Instruction) -> bool:
        whole = each.operands[1 if each.opcode == "select" else 0].type
        if not _is_held(whole):
            return False
        target = _held_name(each.result)
        if each.type == _FLAGS and each.opcode == "select":
            self._copy(target, "float", self._compute("fcmov.ps {0}, {1}, {2}, {3}", each.operands))
            return True
        if each.opcode == "extractvalue":
            member = ir.split(whole[1:-1])[int(each.operands[1].value)]
            target = target if _is_held(member) else each.result
        self._emit(f"{each.opcode} {', '.join(map(self._argument, each.operands))}", target)
        return True

    def _lower_phi(self, phi: Instruction) -> None:
        """A constant is made at the end of the block that it comes from."""
        code, constants = self.code, self.block_constants
        incoming: dict[str, str] = {}
        for value, (_, block) in zip(phi.operands[::2], phi.operands[1::2], strict=True):
            if block not in incoming:
                self.code, self.block_constants = [], {}
                incoming[block] = self._held(value)
                if self.code:
                    self.before.setdefault(self._end_of(block), []).extend(self.code)
        self.code, self.block_constants = code, constants
        pairs = ", ".join(f"[ {incoming[block]}, {block} ]" for _, block in phi.operands[1::2])
        self._emit(f"phi {_held_type(phi.type)} {pairs}", _held_name(phi.result))

    def _end_of(self, block: str) -> int:
        """The line of a block's terminator. The first block may have no label."""
        labels = (i for i, line in enumerate(self.lines) if line.startswith(f"{block[1:]}:"))
        terminators = ("br", "switch", "indirectbr", "callbr")
        index = next(labels, 0)
        while index not in self.instructions or self.instructions[index].opcode not in terminators:
            index += 1
        return index

    def _lower_asm(self, each: Instruction, line: str) -> None:
        asm = ir.ASM.fullmatch(line)
        assert asm
        arguments = [
            self._argument(operand) if _is_held(operand.type) else text
            for operand, text in zip(each.operands, ir.split(asm["arguments"]), strict=True)
        ]
        name = _held_name(each.result) if _is_held(each.type) else each.result
        self.code.append(
            f"  {name and f'{name} = '}call {_held_type(asm['type'])} asm {asm['traits']}"
            f'"{asm["text"]}", "{asm["constraints"]}"({", ".join(arguments)}){asm["suffix"]}'
        )

    def _definition(self, value: str) -> Instruction | None:
        return self.instructions.get(self.definitions.get(value, -1))

    def _argument(self, operand: Operand) -> str:
        if not _is_held(operand.type):
            return str(operand).strip()
        return f"{_held_type(operand.type)} {self._held(operand)}"

    def _held(self, operand: Operand) -> str:
        kind, value = operand
        if value in _UNDEFINED:
            return value
        if value.startswith("%"):
            self.wanted[value] = kind
            return _held_name(value)
        if operand not in self.block_constants:
            self.block_constants[operand] = self._constant(operand)
        return self.block_constants[operand]

    def _constant(self, operand: Operand) -> str:
        if operand.type.startswith("{"):
            return self._hold(operand)
        bits = _splat_bits(operand.value)
        if bits is None:
            words = operand.value.replace("i1 true", "i32 -1").replace("i1 false", "i32 0")
            table = Operand(operand.type.replace("i1", "i32"), words.replace("i1 ", "i32 "))
            name = self.constants.setdefault(table, f"@et.vector{len(self.constants)}")
            return self._load(Operand("ptr", name))
        if -(1 << 19) <= bits < 1 << 19:
            return self._compute(f"fbci.pi {{0}}, {bits}", [])
        # This instruction repeats the last of its five hex digits.
        if bits & 0xFFFF == 0:
            return self._compute(f"fbci.ps {{0}}, {bits >> 12 & 0xFFFFF}", [])
        return self._asm("float", "fbcx.ps $0, $1", "=f,r", [f"i32 {bits}"])

    def _hold(self, plain: Operand) -> str:
        if plain.type.startswith("{"):
            return self._convert_members(plain, to_held=True)
        if plain.type == _FLAGS:
            plain = Operand(_INTEGERS, self._emit(f"sext {plain} to {_INTEGERS}"))
        self.uses_slot = True
        self.code.append(f"  store {plain}, ptr {_SLOT}, align 16{self.location}")
        return self._load(Operand("ptr", _SLOT))

    def _release(self, held: Operand) -> str:
        """The plain form of a value, given its plain type and the name of its held form."""
        if held.type.startswith("{"):
            return self._convert_members(held, to_held=False)
        self.uses_slot = True
        self._store(held.value, Operand("ptr", _SLOT))
        if held.type != _FLAGS:
            return self._emit(f"load {held.type}, ptr {_SLOT}, align 16")
        words = self._emit(f"load {_INTEGERS}, ptr {_SLOT}, align 16")
        return self._emit(f"trunc {_INTEGERS} {words} to {_FLAGS}")

    def _convert_members(self, whole: Operand, *, to_held: bool) -> str:
        old, new = (whole.type, _held_type(whole.type))[:: 1 if to_held else -1]
        result = "poison"
        for index, kind in enumerate(ir.split(whole.type[1:-1])):
            value = self._emit(f"extractvalue {old} {whole.value}, {index}")
            if _is_held(kind):
                value = (self._hold if to_held else self._release)(Operand(kind, value))
            member = _held_type(kind) if to_held else kind
            result = self._emit(f"insertvalue {new} {result}, {member} {value}, {index}")
        return result

    def _load(self, pointer: Operand, is_volatile: bool = False) -> str:
        address = f"ptr elementtype([32 x i8]) {pointer.value}"
        return self._asm("float", "flq2 $0, $1", "=f,*m", [address], is_volatile)

    def _store(self, value: str, pointer: Operand, is_volatile: bool = False) -> None:
        address = f"ptr elementtype([32 x i8]) {pointer.value}"
        self._asm("void", "fsq2 $1, $0", "=*m,f", [address, f"float {value}"], is_volatile)

    def _compute(self, template: str, operands: Sequence[Operand]) -> str:
        text = template.format(*(f"${number}" for number in range(len(operands) + 1)))
        arguments = [f"float {self._held(operand)}" for operand in operands]
        return self._asm("float", text, ",".join(["=f", *"f" * len(operands)]), arguments)

    def _asm(
        self,
        kind: str,
        text: str,
        constraints: str,
        arguments: list[str],
        is_volatile: bool = False,
    ) -> str:
        traits = "sideeffect " if is_volatile else ""
        call = f'call {kind} asm {traits}"{text}", "{constraints}"({", ".join(arguments)})'
        if kind != "void":
            return self._emit(call)
        self.code.append(f"  {call}{self.location}")
        return ""

    def _copy(self, name: str, kind: str, value: str) -> None:
        self._emit(f"freeze {kind} {value}", name)

    def _emit(self, instruction: str, name: str = "") -> str:
        name = name or next(self.names)
        self.code.append(f"  {name} = {instruction}{self.location}")
        return name


def _held_name(name: str) -> str:
    return f"%et.held.{name[1:]}" if '"' not in name else f'%"et.held.{name[2:]}'
