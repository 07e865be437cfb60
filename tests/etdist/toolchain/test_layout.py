"""The vendor's loader places segments by their offsets in the file, not by their addresses."""

import io
import struct

import pytest
from elftools.elf.elffile import ELFFile

from etdist.elf import Elf

BUFFER = 0x80_2000_0000
PAGE = 0x1000
VARIABLES = {
    "tbss": "__thread long tbss[32];",
    "tdata": 'static __thread const char *tdata = "text";',
    "data": "volatile long data = 42;",
    "bss": "long bss[100];",
    "pointers": 'const char *const pointers[] = {"a", "b"};',
    "kept": '__attribute__((section("persistentData"))) long kept = 7;',
    "own": '__attribute__((section(".own"))) void *own = &own;',
    "own_zeros": '__attribute__((section(".noinit,\\"aw\\",@nobits#"))) long own_zeros[9];',
    "aligned": "_Alignas(8192) long aligned = 3;",
    "first": '__attribute__((constructor)) void first(void) { __asm__ volatile("nop"); }',
    "last": '__attribute__((destructor)) void last(void) { __asm__ volatile("nop"); }',
}


def load_as_on_a_card(content):
    """The device's buffer. Any segment whose type is odd counts as loadable, TLS included."""
    file, content = ELFFile(io.BytesIO(content)), bytearray(content)
    headers = (file["e_phoff"] + n * file["e_phentsize"] for n in range(file["e_phnum"]))
    segments = [struct.unpack_from("<I4xQ8xQQQ", content, at) for at in headers]
    segments = [fields for kind, *fields in segments if kind & 1]
    base = min(address for _, address, _, _ in segments)
    for section in file.iter_sections("SHT_RELA"):
        for each in [] if ".rela.debug" in section.name else section.iter_relocations():
            if each["r_info_type"] == 2:
                at = each["r_offset"] - base + PAGE
                [value] = struct.unpack_from("<Q", content, at)
                struct.pack_into("<Q", content, at, value + BUFFER - base + PAGE)
    memory = bytearray(b"?" * (len(content) + sum(size - stored for *_, stored, size in segments)))
    for offset, _, stored, size in segments:
        memory[offset : offset + size] = content[offset : offset + stored].ljust(size, b"\0")
    return memory


@pytest.mark.parametrize(
    "names",
    ["tbss data", "tbss bss", "tbss own", "tdata pointers", "pointers", " ".join(VARIABLES)],
)
def test_a_card_loads_what_etdist_loads(build, names):
    uses = "".join(f'__asm__ volatile("" : : "r"(&{name}) : "memory");' for name in names.split())
    source = "\n".join(VARIABLES[name] for name in names.split())
    content = build(f"{source}\nlong entry_point(void) {{ {uses} return 0; }}")
    image = Elf.parse(content, "kernel").image(BUFFER + PAGE)
    assert load_as_on_a_card(content)[PAGE : PAGE + len(image)] == image

    # The zeros of the thread-local segment must not be any variable's home either.
    file = ELFFile(io.BytesIO(content))
    [tls] = file.iter_segments("PT_TLS")
    for section in file.iter_sections():
        if section["sh_size"] and section.name not in (".tdata", ".tbss"):
            assert not 0 <= section["sh_addr"] - tls["p_vaddr"] < tls["p_memsz"], section.name
