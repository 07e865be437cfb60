"""One shire: its instruction set, translator, harts, tensor unit and firmware."""
