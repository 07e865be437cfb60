"""How long memory takes. It follows addresses only, and never touches data."""
