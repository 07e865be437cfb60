"""How long harts take. Translated code calls these routines only in a timed run."""
