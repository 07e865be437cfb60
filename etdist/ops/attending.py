"""Attention, and the cache of keys and values that lets a model go on a token at a time."""

import math
from typing import Generic

from etdist.errors import InputError
from etdist.ops.card import WORKSPACE
from etdist.ops.dtypes import DType, as_float, bytes_of, float16, float32, name_of, result_type
from etdist.ops.layout import divide_up
from etdist.ops.products import require_workspace
from etdist.ops.strided import TYPE_CODES, A, require_arrays, run
from memsys.addresses import LINE

QUERY_TILE, KEY_TILE, MINIONS = 8, 16, 32  # as in kernels/attention.c
MOST_SPLITS = 16


class KVCache(Generic[A]):
    """Room for keys and values, each `[..., heads, capacity, size]`. `length` tokens are in it."""

    def __init__(self, keys: A, values: A) -> None:
        require_arrays("KVCache", keys, values)
        if keys.ndim < 2 or keys.shape != values.shape or keys.storage is values.storage:
            raise InputError(
                "a KVCache takes two separate arrays of one shape, [..., heads, capacity, size], "
                f"not {keys.shape} and {values.shape}"
            )
        for each in keys, values:
            if each.dtype not in (float32, float16):
                raise InputError(f"a KVCache holds float32 or float16, not {name_of(each.dtype)}")
            if not (each.layout.is_dense and each.is_addressable):
                raise InputError("a KVCache takes whole arrays, not views of their parts")
        self.keys, self.values, self.length = keys, values, 0


def attention(
    q: A,
    k: A,
    v: A,
    /,
    *,
    causal: bool = False,
    scale: float | None = None,
    cache: KVCache[A] | None = None,
) -> A:
    """`softmax(scale * q @ k.mT) @ v`, each `[..., heads, tokens, size]`, in one launch.

    Neighbouring heads of q may share one of k and v. With `causal`, the last query sees all keys,
    and each earlier one a key fewer. With a `cache`, k and v join it, and q sees all that it holds.
    """
    require_arrays("attention", q, k, v)
    group = _group_size(q, k, v)
    (queries, size), keys = q.shape[-2:], k.shape[-2]
    past, capacity = (0, 0) if cache is None else _room_in(cache, k)
    if past + keys < (queries if causal else min(queries, 1)):
        raise InputError(f"attention: {past + keys} keys are too few for {queries} queries")
    stored = [None, None] if cache is None else [cache.keys, cache.values]
    dtype = result_type("attention", *(x.dtype for x in (q, k, v, *stored) if x is not None))
    out = q.new(q.shape, dtype)
    if k.size or out.size:
        require_workspace(q.card)
        heads = math.prod(k.shape[:-2])
        tiles = heads * divide_up(group * queries, QUERY_TILE)
        teams, splits = _teams(tiles, past + keys, size, dtype)
        scale = size**-0.5 if scale is None else as_float("scale", scale)
        sizes = heads, group, queries, keys, size, past, capacity, teams, splits
        values = *sizes, bool(causal), TYPE_CODES[dtype], scale
        run("attention", tiles or 1, [out, q, k, v, *stored], "11If", *values, per_shire=1)
    if cache is not None:
        cache.length += keys
    return out


def _group_size(q: A, k: A, v: A) -> int:
    """How many heads of queries share one of keys."""
    if q.ndim == k.ndim >= 2 and k.shape == v.shape and q.shape[-1] == k.shape[-1]:
        heads, shared = math.prod(q.shape[-3:-2]), math.prod(k.shape[-3:-2])
        group = heads // (shared or 1)
        if q.shape[:-3] == k.shape[:-3] and group * shared == heads:
            return group
    raise InputError(
        f"attention: q of {q.shape}, k of {k.shape} and v of {v.shape} do not fit; each is "
        "[..., heads, tokens, size], k and v have one shape, and their heads divide those of q"
    )


def _room_in(cache: KVCache[A], k: A) -> tuple[int, int]:
    """The cache's length and capacity."""
    if not isinstance(cache, KVCache):
        raise InputError(f"attention's cache must be a KVCache, not {type(cache).__name__}")
    *heads, capacity, size = cache.keys.shape
    if (*heads, size) != (*k.shape[:-2], k.shape[-1]):
        raise InputError(f"attention: k of {k.shape} does not fit a cache of {cache.keys.shape}")
    if not 0 <= cache.length <= capacity - k.shape[-2]:
        raise InputError(
            f"attention: the cache holds {cache.length} of {capacity} tokens, "
            f"and cannot take {k.shape[-2]} more"
        )
    return cache.length, capacity


def _teams(tiles: int, keys: int, size: int, dtype: DType) -> tuple[int, int]:
    """The teams in a shire, and their size. The mask has no say, as it would change the sums."""
    pitch, width = (divide_up(bytes_of(each, size), LINE) * LINE for each in (dtype, float32))
    each = (4 * KEY_TILE + QUERY_TILE) * pitch + QUERY_TILE * (LINE + width) + LINE
    minions = min(len(WORKSPACE) // each, MINIONS)
    if not minions:
        raise InputError(f"attention: heads of size {size} do not fit in the scratchpad")
    spare = max(32 * minions // (tiles or 1), 1)
    splits = max(min(divide_up(keys, KEY_TILE), spare, minions, MOST_SPLITS), 1)
    return minions // splits, splits
