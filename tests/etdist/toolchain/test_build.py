import io
import shutil
import subprocess

import numpy as np
import pytest
from elftools.elf.elffile import ELFFile

from etdist.errors import InputError
from etdist.toolchain import compile_kernel

OBJCOPY = "riscv64-unknown-elf-objcopy"
EMPTY = "long entry_point(void) { return 0; }\n"


def source_lines(content):
    dwarf = ELFFile(io.BytesIO(content)).get_dwarf_info(relocate_dwarf_sections=False)
    lines = set()
    for unit in dwarf.iter_CUs():
        program = dwarf.line_program_for_CU(unit)
        for state in (entry.state for entry in program.get_entries() if entry.state):
            name = program["file_entry"][state.file - (program["version"] < 5)].name
            lines.add((name.decode().rpartition("/")[2], state.line))
    return lines


def test_c_cpp_assembly_and_objects_link_into_one_kernel(write, launch):
    write("my headers/scale.h", "#define SCALE 3")
    sources = [
        write(
            "main.c",
            """#include <scale.h>
            long larger(long, long), twice(long), seven(void);
            long entry_point(long **out) { return **out = twice(larger(SCALE, OFFSET)) + seven(); }
            """,
        ),
        write(
            "larger.cpp",
            '#include <algorithm>\nextern "C" long larger(long a, long b) {'
            "return std::max(a, b); }",
        ),
        write("twice.S", ".globl twice\ntwice: slli a0, a0, OFFSET / 10\nret"),
    ]
    seven = compile_kernel([write("seven.c", "long seven(void) { return N; }")], ["-c", "-DN=7"])
    flags = ["-I", str(sources[0].parent / "my headers"), "-DOFFSET=10", "-Os"]
    result = np.zeros(1, np.int64)
    launch(compile_kernel([*sources, write("seven.o", seven)], flags), result)
    assert result[0] == 27


def test_a_linker_script_places_the_kernel(build, write):
    script = write("own.ld", "SECTIONS { . = 0x8006000000; .text : { *(.text.init) *(.text*) } }")
    assert ELFFile(io.BytesIO(build(EMPTY, "-T", str(script))))["e_entry"] == 0x80_0600_0000


def test_a_function_longer_than_64_kb_links(build):
    calls = 'step(); __asm__(".rept 20000\\nfence\\n.endr"); step();'
    content = build(f"void (*volatile step)(void); long entry_point(void) {{ {calls} return 0; }}")
    assert ELFFile(io.BytesIO(content)).get_section_by_name(".text")["sh_size"] > 80_000


def test_debug_lines_survive_in_c_and_assembly(write):
    vector = 'void more(void);\nlong entry_point(void) {\n__asm__("fadd.ps f0, f1, f2");\nmore();\n'
    sources = [
        write("main.c", vector + "return 0; }"),
        write("more.S", ".globl more\nmore:\n\nfadd.ps f0, f1, f2\nret"),
    ]
    assert source_lines(compile_kernel(sources)) >= {("main.c", 3), ("main.c", 4), ("more.S", 4)}


def test_code_inlined_from_the_sdk_has_the_line_of_its_caller(build):
    source = """#include "sync.h"
    int entry(uint8_t *data)
    {
        SCOPED_USER_PROFILE_EVENT(1);
        cache_ops_evict(to_L3, data, 64), hart::barrier(), hart::barrier(0, *data);
        return global_memset(data, get_relative_thread_id(), 64);
    }
    DECLARE_KERNEL_ENTRY_POINTS(entry, entry);"""
    lines = source_lines(build(source, name="kernel.cpp"))
    assert ("kernel.cpp", 5) in lines
    assert not [name for name, _ in lines if name.endswith(".h")]


def test_a_value_left_in_x31_survives_register_pressure(call):
    loads = "".join(f"long v{n} = data[{n}];" for n in range(40))
    stores = "".join(f"data[{n}] = v{n};" for n in range(40))
    source = f"""void body(volatile long *data)
    {{
        __asm__ volatile("li x31, 64" : : : "x31");
        {loads} {stores}
        __asm__ volatile("sd x31, 0(%0)" : : "r"(data) : "memory");
    }}"""
    data = np.zeros(40, np.int64)
    call(source, data)
    assert data[0] == 64


@pytest.mark.parametrize(
    ("name", "text"),
    [("k.c", EMPTY), ("k.S", ".globl entry_point\nentry_point: fadd.ps f0, f1, f2\nret\n")],
)
def test_a_file_saved_on_windows_gives_the_same_kernel(build, name, text):
    saved = b"\xef\xbb\xbf" + text.replace("\n", "\r\n").encode() + b"/* caf\xe9 */\r\n"
    assert build(saved, "-s", name=f"my $files #1/{name}") == build(text, "-s", name=name)


@pytest.mark.parametrize("name", ["-my k.c", "@k.c"])
def test_a_source_name_never_passes_for_a_flag(write, monkeypatch, name):
    monkeypatch.chdir(write(name, EMPTY).parent)
    assert (name, 1) in source_lines(compile_kernel([name]))


def test_the_c_library_has_newlibs_integer_types(build):
    source = "#include <math.h>\n_Static_assert(sizeof(__int32_t) == 4 && (__uint8_t)-1 == 255);\n"
    assert build(source + EMPTY, "-c").startswith(b"\x7fELF")


def test_kernels_take_their_branches_for_gcc(build):
    source = '#if __clang__ || __llvm__\n#error "needs the fork"\n#endif\nextern "C" ' + EMPTY
    assert build("#include <array>\n" + source, name="kernel.cpp").startswith(b"\x7fELF")


@pytest.mark.parametrize(
    ("text", "flags", "complaint"),
    [
        ("long entry_point(void) { return x; }", [], "kernel.c:1:.*undeclared identifier 'x'"),
        ("int start(void) { return 0; }", [], "a kernel defines `int64_t entry_point"),
        ("long lost(void); long entry_point(void) { return lost(); }", [], "symbol: lost"),
        ("#include <stdlib.h>\nvoid *entry_point(void) { return malloc(8); }", [], "no heap"),
        ("long entry_point(_Atomic int *n) { return ++*n; }", ["-w"], "local and global atomics"),
        (EMPTY, ["-march=rv64gc"], "no A or D extension"),
        (EMPTY, ["--frobnicate"], "unknown compiler flag"),
        (EMPTY, ["-I"], "-I needs a value"),
        (EMPTY, ["-T", "absent.ld"], "absent.ld"),
    ],
)
def test_a_failed_build_names_its_cause(build, text, flags, complaint):
    with pytest.raises(InputError, match=complaint):
        build(text, *flags)


@pytest.mark.parametrize(
    ("name", "complaint"), [("absent.c", "no such file"), ("notes.txt", "kind of file")]
)
def test_a_bad_source_path_is_named(write, name, complaint):
    with pytest.raises(InputError, match=f"{name}: .*{complaint}"):
        compile_kernel([write("notes.txt", "").with_name(name)])


@pytest.mark.skipif(not shutil.which("riscv64-unknown-elf-gcc"), reason="needs RISC-V gcc")
def test_a_kernel_built_by_gcc_runs(write, launch):
    source = write(
        "gcc.c",
        """static const float weights[] = {1, 2, 3, 4};
        void _start(float **buffers)
        {
            unsigned long hart;
            __asm__("csrr %0, 0xCD0" : "=r"(hart));
            for (int i = 0; i < 16; i++)
                buffers[0][hart * 16 + i] *= weights[i % 4];
            __asm__ volatile("li a0, 8; li a1, 0; li a2, 0; ecall" : : : "memory");
        }""",
    )
    elf = source.with_suffix(".elf")
    flags = "-march=rv64imfc -mabi=lp64f -mcmodel=medany -O2 -nostdlib -Wl,-Ttext=0x8005801000"
    subprocess.run(["riscv64-unknown-elf-gcc", *flags.split(), source, "-o", elf], check=True)
    values = np.arange(128 * 16, dtype=np.float32)
    expected = values * np.tile([1, 2, 3, 4], 512)
    launch(elf, values, shires=0b11)
    np.testing.assert_array_equal(values, expected)


def test_own_start_up_code_may_pass_the_arguments_to_main(build, launch):
    source = """
    long main(long **buffers) { *buffers[0] = 7; return 0; }
    asm(".text; .globl _start; _start: call main; mv a1, a0; li a0, 8; li a2, 0; ecall");
    """
    out = np.zeros(1, np.int64)
    launch(build(source), out)
    assert out[0] == 7


def test_atomic_loads_and_stores_build_as_with_gcc(call):
    source = """void body(int *p) {
        __atomic_store_n(p + 1, __atomic_load_n(p, __ATOMIC_ACQUIRE) + 1, __ATOMIC_RELEASE);
    }"""
    words = np.array([4, 0], np.int32)
    call(source, words)
    assert words.tolist() == [4, 5]


def test_code_from_the_cxx_library_builds_without_a_warning(build, capfd):
    source = "#include <algorithm>\nlong least(long *a) { return std::min(a[0], a[1]); }"
    build(source, "-c", name="least.cpp")
    assert capfd.readouterr().err == ""


def test_a_switch_with_a_case_for_each_minion(call):
    """Generated tests have these. Jump threading, which would take minutes, is left out."""
    cases = "".join(f"case {n}: a = {n * n % 97}, b = {n % 13}; break;" for n in range(1024))
    source = f"void body(int *x) {{ int a, b; switch (*x) {{ {cases} }} x[0] = a, x[1] = b; }}"
    call(source, values := np.array([1000, 0], np.int32))
    assert values.tolist() == [1000 * 1000 % 97, 1000 % 13]


@pytest.mark.skipif(not shutil.which(OBJCOPY), reason="needs RISC-V binutils")
def test_a_binary_file_links_in_as_data(write, launch, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    text = """extern char _binary_t_bin_start;
    long entry_point(char **out) { **out = _binary_t_bin_start; return 0; }"""
    source = write("k.c", text)
    for value in (7, 9):  # the second build must not come from the cache
        write("t.bin", bytes([value]))
        subprocess.run([OBJCOPY, "-Ibinary", "-Oelf64-littleriscv", "t.bin", "t.o"], check=True)
        launch(compile_kernel([source, "t.o"]), out := np.zeros(1, np.uint8))
        assert out[0] == value
