"""Makes text from kernels and files safe to show."""


def printable(text: str) -> str:
    """Spell out the characters that could steer a terminal. Tabs and line feeds stay."""
    if text.isprintable():
        return text
    return "".join(c if c.isprintable() or c in "\t\n" else ascii(c)[1:-1] for c in text)
