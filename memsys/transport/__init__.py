"""How a shire asks other homes for memory, and what it knows of theirs."""
