"""Reads a Llama-style model in Hugging Face's format, from the hub or from a folder."""

import json
import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from etdist.errors import InputError
from etdist.host.values import whole_number

try:
    import huggingface_hub
    import ml_dtypes  # noqa: F401 (it teaches NumPy bfloat16)
    import safetensors
    import tokenizers
except ImportError as missing:
    raise InputError(
        f"a language model needs {missing.name}; install etdist with its extra, as in "
        "`pip install 'etdist[llm]'`, or `pip install '.[llm]'` in its source"
    ) from None

# What the model's code takes for granted. A config that leaves one out means the same.
ASSUMED = {
    "model_type": "llama",
    "hidden_act": "silu",
    "attention_bias": False,
    "mlp_bias": False,
    "rope_type": "default",
    "quantization_config": None,
}


@dataclass(frozen=True)
class Sizes:
    layers: int
    width: int
    hidden_units: int
    heads: int
    head_size: int
    group: int  # the heads of queries that share one of keys
    vocabulary: int
    longest_context: int
    eps: float
    rope_base: float
    is_tied: bool  # the embedding also scores the next token

    def of_weight(self, module: str) -> tuple[int, ...]:
        queries, kind = self.heads * self.head_size, module.rpartition(".")[2]
        rows = {"q_proj": queries, "embed_tokens": self.vocabulary, "lm_head": self.vocabulary}
        rows |= dict.fromkeys(["k_proj", "v_proj"], queries // self.group)
        rows |= dict.fromkeys(["gate_proj", "up_proj"], self.hidden_units)
        columns = {"o_proj": queries, "down_proj": self.hidden_units}
        if kind in rows:
            return rows[kind], self.width
        return (self.width, columns[kind]) if kind in columns else (self.width,)


class Checkpoint:
    """`name` is a folder, or a model of the hub, which is downloaded into the hub's own cache."""

    def __init__(self, name: str | os.PathLike[str]) -> None:
        name, is_folder = os.fspath(name), Path(name).is_dir()
        self.folder, path = Path(name), Path(name, "config.json")
        if not is_folder:
            path = _download(huggingface_hub.hf_hub_download, name, filename=path.name)
        with _reading(path):
            config = json.loads(path.read_text())
            self.sizes = _sizes_from(config)
            ends = config.get("eos_token_id")
        self.end_tokens = ends if isinstance(ends, list) else [ends]
        if not is_folder:  # only now that the model is known to suit
            wanted = ["tokenizer.json", "model*.safetensors"]
            self.folder = _download(huggingface_hub.snapshot_download, name, allow_patterns=wanted)
        self._files: dict[str, Any] = {}
        for path in sorted(self.folder.glob("*.safetensors")):
            with _reading(path):
                file: Any = safetensors.safe_open(path, "numpy")
                self._files |= dict.fromkeys(file.keys(), file)

    @cached_property
    def tokenizer(self) -> Any:
        with _reading(path := self.folder / "tokenizer.json"):
            return tokenizers.Tokenizer.from_file(path).compile()

    def encode(self, text: str) -> list[int]:
        try:
            text.encode()
        except UnicodeError:
            raise InputError("the prompt is not valid UTF-8") from None
        with _reading(self.folder / "tokenizer.json"):
            tokens: list[int] = list(self.tokenizer.encode(text).ids)
        if not tokens:
            raise InputError("the prompt is empty, and this model needs a token to go on from")
        return tokens

    def weight(self, module: str) -> NDArray[np.float32]:
        """Such as that of "model.norm"."""
        if (name := f"{module}.weight") not in self._files:
            raise InputError(f"no .safetensors file in {self.folder} holds {name}")
        with _reading(self.folder):
            values = np.asarray(self._files[name].get_tensor(name), np.float32)
        if values.shape != (shape := self.sizes.of_weight(module)):
            raise InputError(f"{name} has the shape {values.shape}, but config.json means {shape}")
        return values


def _sizes_from(config: dict[str, Any]) -> Sizes:
    rope = config.get("rope_parameters") or config.get("rope_scaling") or {}
    config = {"rope_type": rope.get("type"), **config, **rope}
    for key, assumed in ASSUMED.items():
        if config.get(key) not in (None, assumed):
            raise InputError(f"this is no plain Llama model: its {key} is {config[key]!r}")

    def count(key: str, default: int | None = None) -> int:
        return whole_number(f"the model's {key}", config.get(key) or default, 1, 2**31)

    heads = count("num_attention_heads")
    if heads % (shared := count("num_key_value_heads", heads)):
        raise InputError(f"the model's {heads} heads cannot share {shared} heads of keys evenly")
    return Sizes(
        layers=count("num_hidden_layers"),
        width=count("hidden_size"),
        hidden_units=count("intermediate_size"),
        heads=heads,
        head_size=count("head_dim", count("hidden_size") // heads),
        group=heads // shared,
        vocabulary=count("vocab_size"),
        longest_context=count("max_position_embeddings", 2048),
        eps=float(config.get("rms_norm_eps", 1e-6)),
        rope_base=float(config.get("rope_theta", 10_000)),
        is_tied=bool(config.get("tie_word_embeddings")),
    )


def _download(fetch: Callable[..., Any], name: str, **which: Any) -> Path:
    try:
        return Path(fetch(name, **which))
    except (OSError, ValueError) as error:
        reason = str(error).strip().partition("\n")[0]
        raise InputError(f"{name} is no folder, and the hub does not give it: {reason}") from None


@contextmanager
def _reading(path: Path) -> Iterator[None]:
    try:
        yield
    except InputError:
        raise
    except Exception as error:  # the tokenizers library raises nothing narrower
        raise InputError(f"cannot read {path}: {getattr(error, 'strerror', error)}") from None
