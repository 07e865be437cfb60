"""A user's own kernel among the operators."""

import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from etdist.api.streams import Event
from etdist.driver.run import Run
from etdist.errors import InputError
from etdist.ops.array import Array
from etdist.ops.strided import common_card


def launch(
    source: str | os.PathLike[str],
    args: Sequence[Any] | Mapping[str, Any],
    flags: Sequence[str] = (),
) -> Event[Run]:
    """Queue a kernel on the card of its arrays. It is loaded again only if its file changes."""
    if not isinstance(args, list | tuple | Mapping):
        raise InputError(f"args must be a list or a dict, not {type(args).__name__}")
    items = args.values() if isinstance(args, Mapping) else args
    if not (arrays := [item for item in items if isinstance(item, Array)]):
        raise InputError("ops.launch needs an array among the arguments, to tell it the card")
    card = common_card("launch", arrays)
    given = [item.pointer(waits=False) if isinstance(item, Array) else item for item in items]
    fields = dict(zip(args, given, strict=True)) if isinstance(args, Mapping) else given
    path = Path(source).absolute()
    version = path.stat().st_mtime_ns if path.exists() else 0  # loading explains a missing file
    return card.launch(path, fields, card.shires(), flags, version)
