"""A Llama-style language model on `etdist.ops`, split across the cards of a Machine.

Each card has some of the heads, some of the hidden units and some of the vocabulary. It works out
their share of a result, and the cards add their shares up.
"""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from etdist import ops
from etdist.api.device import Device
from etdist.examples.checkpoint import Checkpoint, Sizes
from etdist.ops import Array


@dataclass
class Layer:
    """One card's part of a layer. Only one card is given the residual, so that it counts once."""

    sizes: Sizes
    cache: ops.KVCache[Array]
    attention_norm: Array
    qkv: Array
    out: Array
    hidden_norm: Array
    gate: Array
    up: Array
    down: Array

    def attend(self, x: Array, residual: Array | None) -> Array:
        tokens, size = len(x), self.sizes.head_size
        shared = len(self.cache.keys)
        heads = shared * self.sizes.group

        qkv = ops.linear(x, self.qkv, norm=self.attention_norm, eps=self.sizes.eps)
        qkv = ops.permute_dims(qkv.reshape(tokens, heads + 2 * shared, size), (1, 0, 2))
        qk = ops.rope(qkv[: heads + shared], self.cache.length, base=self.sizes.rope_base)
        q, k, v = qk[:heads], qk[heads:], qkv[heads + shared :]
        mixed = ops.attention(q, k, v, causal=True, cache=self.cache)
        mixed = ops.permute_dims(mixed, (1, 0, 2)).reshape(tokens, heads * size)
        return ops.linear(mixed, self.out, residual)

    def feed_forward(self, x: Array, residual: Array | None) -> Array:
        hidden = ops.linear(x, self.up, gate=self.gate, norm=self.hidden_norm, eps=self.sizes.eps)
        return ops.linear(hidden, self.down, residual)


class Llama:
    """The model, with room for `context` tokens. Its matrices are held as `dtype`."""

    def __init__(
        self,
        checkpoint: Checkpoint,
        machine: Iterable[Device],
        dtype: Any = ops.float16,
        context: int = 256,
        layer: Callable[..., Layer] = Layer,
    ) -> None:
        self.cards, self.sizes = list(machine), checkpoint.sizes
        size, group_size = self.sizes.head_size, self.sizes.head_size * self.sizes.group

        def shards(name: str, axis: int = 0, unit: int = 32) -> list[Array]:
            return ops.shard(checkpoint.weight(name), self.cards, axis, unit=unit, dtype=dtype)

        def copies(name: str) -> list[Array]:
            return ops.broadcast(checkpoint.weight(name), self.cards)

        def cache(k: Array) -> ops.KVCache[Array]:
            shape = len(k) // size, context, size
            return ops.KVCache(ops.empty(shape, k.device), ops.empty(shape, k.device))

        self.layers = []
        for number in range(self.sizes.layers):
            at = f"model.layers.{number}"
            q = shards(f"{at}.self_attn.q_proj", unit=group_size)
            k = shards(f"{at}.self_attn.k_proj", unit=size)
            v = shards(f"{at}.self_attn.v_proj", unit=size)
            fields = (
                map(cache, k),
                copies(f"{at}.input_layernorm"),
                map(ops.concat, zip(q, k, v, strict=True)),
                shards(f"{at}.self_attn.o_proj", axis=1, unit=group_size),
                copies(f"{at}.post_attention_layernorm"),
                shards(f"{at}.mlp.gate_proj"),
                shards(f"{at}.mlp.up_proj"),
                shards(f"{at}.mlp.down_proj", axis=1),
            )
            self.layers.append([layer(self.sizes, *mine) for mine in zip(*fields, strict=True)])

        self.norm = copies("model.norm")
        table = checkpoint.weight("model.embed_tokens")
        self.embedding = ops.asarray(table, self.cards[0], dtype=dtype)
        self.head = (
            ops.shard(self.embedding, self.cards) if self.sizes.is_tied else shards("lm_head")
        )

    def logits(self, tokens: Sequence[int]) -> Array:
        """Take in more tokens, and give a score for each one that could come next."""
        x = ops.broadcast(ops.embedding(self.embedding, tokens).astype(ops.float32), self.cards)
        for parts in self.layers:
            x = _add_shares([part.attend for part in parts], x)
            x = _add_shares([part.feed_forward for part in parts], x)
        scores = [
            ops.linear(mine[-1], head, norm=norm, eps=self.sizes.eps)
            for mine, head, norm in zip(x, self.head, self.norm, strict=True)
        ]
        return ops.all_gather(scores)[0]

    def generate(self, tokens: Sequence[int]) -> Iterator[int]:
        """The likeliest token after these, and the likeliest after that, without end."""
        while True:
            tokens = [int(ops.argmax(self.logits(tokens)))]
            yield tokens[0]


def _add_shares(
    steps: Sequence[Callable[[Array, Array | None], Array]], x: Sequence[Array]
) -> list[Array]:
    return ops.all_reduce([step(x[i], None if i else x[i]) for i, step in enumerate(steps)])
