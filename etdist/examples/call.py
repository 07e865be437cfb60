"""The former home of these names. It goes once nothing imports them from here."""

from etdist.api.calls import Output, Scratch, call, placed

__all__ = ["Output", "Scratch", "call", "placed"]
