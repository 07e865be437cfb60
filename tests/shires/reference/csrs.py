"""The CSR instructions."""

from tests.shires.reference import tensor
from tests.shires.reference.hart import defines

WRITABLE_BITS = {"fflags": 0x8000001F, "frm": 7, "tensor_mask": 0xFFFF, "tensor_error": 0x3FF}


def read(h, name):
    return h.csr["frm"] << 5 | h.csr["fflags"] if name == "fcsr" else h.csr[name]


def write(h, name, value):
    if name == "fcsr":
        write(h, "fflags", value)
        write(h, "frm", value >> 5)
    elif name in WRITABLE_BITS:
        h.csr[name] = value & WRITABLE_BITS[name]
    else:
        tensor.start(h, name, value)


def access(name, combine):
    def exchange(h, rd, csr, is_written, source):
        old = read(h, csr)
        if is_written or name == "csrrw":
            write(h, csr, combine(old, source))
        h.set_x(rd, old)

    defines(name)(lambda h, rd, csr, rs1: exchange(h, rd, csr, rs1, h.x[rs1]))
    defines(f"{name}i")(lambda h, rd, csr, value: exchange(h, rd, csr, value, value))


access("csrrw", lambda _, source: source)
access("csrrs", lambda old, source: old | source)
access("csrrc", lambda old, source: old & ~source)
