"""What the suffix of a file says that it holds, by gcc's names for languages."""

C, CXX, ASSEMBLY, ASSEMBLY_WITH_CPP = "c", "c++", "assembler", "assembler-with-cpp"
SOURCE_LANGUAGES = {
    ".c": C,
    ".i": "cpp-output",
    **dict.fromkeys((".cc", ".cpp", ".cxx", ".c++", ".C"), CXX),
    ".ii": "c++-cpp-output",
    **dict.fromkeys((".S", ".sx"), ASSEMBLY_WITH_CPP),
    ".s": ASSEMBLY,
}
LANGUAGES = tuple(dict.fromkeys(SOURCE_LANGUAGES.values()))
SOURCE_SUFFIXES = tuple(SOURCE_LANGUAGES)
HEADER_LANGUAGES = {".h": C, **dict.fromkeys((".hh", ".hpp", ".hxx"), CXX)}
OBJECT_SUFFIXES = (".o", ".obj", ".a")
