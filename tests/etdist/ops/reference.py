"""A Llama model in plain NumPy, and a tiny one with random weights to try it on."""

import json

import ml_dtypes
import numpy as np
import tokenizers
from safetensors.numpy import save_file

from etdist.examples.llama import Llama

PROMPT = [5, 100, 17, 0]
WORDS = [f"w{number}" for number in range(101)]
TINY = {
    "model_type": "llama",
    "hidden_size": 96,
    "intermediate_size": 160,
    "num_attention_heads": 4,
    "num_key_value_heads": 2,
    "head_dim": 16,
    "num_hidden_layers": 2,
    "vocab_size": len(WORDS),
    "rms_norm_eps": 1e-5,
    "rope_theta": 1000,
    "max_position_embeddings": 64,
}


def save_tiny_model(folder, **changes):
    rng = np.random.default_rng(0)
    shapes = {"model.embed_tokens": (101, 96), "model.norm": (96,), "lm_head": (101, 96)}
    for layer in range(2):
        within = {"input_layernorm": (96,), "post_attention_layernorm": (96,)}
        within |= {"self_attn.q_proj": (64, 96), "self_attn.o_proj": (96, 64)}
        within |= {"self_attn.k_proj": (32, 96), "self_attn.v_proj": (32, 96)}
        within |= {"mlp.gate_proj": (160, 96), "mlp.up_proj": (160, 96), "mlp.down_proj": (96, 160)}
        shapes |= {f"model.layers.{layer}.{name}": shape for name, shape in within.items()}
    weights = {
        f"{name}.weight": rng.normal(len(shape) == 1, 0.15, shape).astype(ml_dtypes.bfloat16)
        for name, shape in shapes.items()
    }
    folder.mkdir(exist_ok=True)
    save_file(weights, folder / "model.safetensors")
    (folder / "config.json").write_text(json.dumps(TINY | changes))
    words = {word: number for number, word in enumerate(WORDS)}
    tokenizer = tokenizers.Tokenizer(tokenizers.models.WordLevel(words, "w0"))
    tokenizer.pre_tokenizer = tokenizers.pre_tokenizers.Whitespace()
    tokenizer.save(str(folder / "tokenizer.json"))
    return folder


def logits(config, weight, tokens):
    """The scores after each token. `weight` gives a module's by its name."""
    heads, shared = config["num_attention_heads"], config["num_key_value_heads"]
    size = config.get("head_dim", config["hidden_size"] // heads)
    angles = np.outer(range(len(tokens)), config["rope_theta"] ** -(np.arange(0, size, 2) / size))
    cos, sin = (np.tile(f(angles), 2).astype(np.float32) for f in (np.cos, np.sin))

    def norm(x, name):
        return x / np.sqrt((x * x).mean(-1, keepdims=True) + config["rms_norm_eps"]) * weight(name)

    def by_head(x, name):
        x = (x @ weight(name).T).reshape(len(tokens), -1, size).swapaxes(0, 1)
        return np.repeat(x, heads // shared, axis=0) if len(x) < heads else x

    def rope(x):
        return x * cos + np.concat([-x[..., size // 2 :], x[..., : size // 2]], axis=-1) * sin

    x = weight("model.embed_tokens")[tokens]
    for layer in range(config["num_hidden_layers"]):
        at = f"model.layers.{layer}"
        normed = norm(x, f"{at}.input_layernorm")
        q, k, v = (by_head(normed, f"{at}.self_attn.{name}_proj") for name in "qkv")
        scores = np.where(np.tri(len(tokens)), rope(q) @ rope(k).mT / size**0.5, -np.inf)
        powers = np.exp(scores - scores.max(-1, keepdims=True))
        mixed = (powers / powers.sum(-1, keepdims=True) @ v).swapaxes(0, 1).reshape(len(tokens), -1)
        x = x + mixed @ weight(f"{at}.self_attn.o_proj").T
        normed = norm(x, f"{at}.post_attention_layernorm")
        gate, up = (normed @ weight(f"{at}.mlp.{name}_proj").T for name in ("gate", "up"))
        x = x + up * gate / (1 + np.exp(-gate)) @ weight(f"{at}.mlp.down_proj").T
    head = "model.embed_tokens" if config.get("tie_word_embeddings") else "lm_head"
    return norm(x, "model.norm") @ weight(head).T


def greedy(config, weight, prompt, count):
    """The prompt, and so many more tokens."""
    tokens = list(prompt)
    for _ in range(count):
        tokens.append(int(logits(config, weight, tokens)[-1].argmax()))
    return tokens


def assert_matches(checkpoint, cards):
    """The tiny model's scores after the prompt, and after a token that goes on from the cache."""
    expected = logits(TINY, checkpoint.weight, [*PROMPT, 9])
    model = Llama(checkpoint, cards, "float32", context=8)
    np.testing.assert_allclose(model.logits(PROMPT), expected[-2], atol=1e-3)
    np.testing.assert_allclose(model.logits([9]), expected[-1], atol=1e-3)
