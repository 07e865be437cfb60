"""A tiny model with random weights against NumPy, and the demo that runs it."""

import functools
import itertools
import json
import os
import sys

import numpy as np
import pytest
from click.testing import CliRunner

from etdist import ops
from etdist.cli import main
from etdist.examples.checkpoint import Checkpoint
from etdist.examples.llama import Llama
from etdist.examples.llm_demo import Request
from tests.etdist.ops import reference
from tests.etdist.ops.drawing import expanded, quantized
from tests.etdist.ops.reference import PROMPT, TINY, save_tiny_model


@pytest.fixture(scope="module")
def folder(module_folder):
    return save_tiny_model(module_folder / "tiny")


def demo(folder, *words):
    prompt = " ".join(f"w{token}" for token in PROMPT)
    fixed = ["--config", "tiny", "--model", str(folder), "--prompt", prompt, "--tokens", "3"]
    return CliRunner().invoke(main, ["demo", "llm", *fixed, *words])


@pytest.mark.parametrize("cards", [1, 2, 3])
def test_the_tiny_model_matches_numpy(machine, folder, cards):
    """It has two heads of keys, so a third card gets none."""
    with machine.watch(check=True) as program:
        reference.assert_matches(Checkpoint(folder), machine[:cards])
    assert not program.races, program.races[0]


def test_tied_weights_in_q8_0(machine, tmp_path):
    checkpoint = Checkpoint(save_tiny_model(tmp_path, tie_word_embeddings=True))

    def rounded(name):
        weight = checkpoint.weight(name)
        return expanded(quantized(weight)) if weight.ndim == 2 else weight

    expected = reference.logits(TINY | {"tie_word_embeddings": True}, rounded, PROMPT)[-1]
    actual = Llama(checkpoint, machine[:2], ops.q8_0).logits(PROMPT)
    np.testing.assert_allclose(actual, expected, atol=1e-3)


def test_the_demo_continues_the_text_and_predicts_its_pace(folder):
    result = demo(folder, "--cards", "2", "--timing", "--shires", "0b10")
    assert result.exit_code == 0, result.output
    tokens = reference.greedy(TINY, Checkpoint(folder).weight, PROMPT, 3)
    assert " ".join(f"w{token}" for token in tokens) + "\n" in result.stdout
    assert "3 tokens on 2 cards of 1 shire" in result.stdout
    assert "tokens a second" in result.stdout


def test_the_demo_stops_at_the_end_of_the_text(folder, tmp_path):
    first = reference.greedy(TINY, Checkpoint(folder).weight, PROMPT, 1)[-1]
    assert "1 token on" in demo(save_tiny_model(tmp_path, eos_token_id=[first])).stdout


@pytest.mark.parametrize(
    ("changes", "words", "complaint"),
    [
        ({"model_type": "gpt2"}, [], "its model_type is 'gpt2'"),
        ({"rope_scaling": {"type": "yarn"}}, [], "its rope_type is 'yarn'"),
        ({"num_hidden_layers": 3}, [], "holds model.layers.2"),
        ({"num_attention_heads": 8}, [], "q_proj.weight"),
        ({}, ["--prompt", ""], "the prompt is empty"),
        ({}, ["--tokens", "64"], "context of 64"),
        ({}, ["--cards", "0"], "cards"),
        ({}, ["--shires", "0x4"], "0x1 to 0x3"),
        ({}, ["--model", "./no/such/folder"], "is no folder"),
        ({}, ["hello"], "llm runs alone"),
    ],
)
def test_the_demo_names_what_it_cannot_take(tmp_path, changes, words, complaint):
    result = demo(save_tiny_model(tmp_path, **changes), *words)
    assert result.exit_code == 2 and complaint in result.stderr, result.output


@pytest.mark.parametrize("name", ["config.json", "tokenizer.json", "model.safetensors"])
def test_a_damaged_file_is_named(tmp_path, name):
    (save_tiny_model(tmp_path) / name).write_text("{")
    result = demo(tmp_path)
    assert result.exit_code == 2 and name in result.stderr


def test_a_missing_extra_is_named(folder, monkeypatch):
    monkeypatch.delitem(sys.modules, "etdist.examples.checkpoint")
    monkeypatch.setitem(sys.modules, "tokenizers", None)
    assert "etdist[llm]" in demo(folder).stderr


def test_other_demos_refuse_the_models_options():
    result = CliRunner().invoke(main, ["demo", "hello", "--cards", "2"])
    assert result.exit_code == 2 and "--cards is for the demo llm" in result.stderr


@pytest.mark.skipif(not os.environ.get("ETDIST_MODEL"), reason="ETDIST_MODEL names no real model")
def test_a_real_models_text_matches_numpy(chip):
    checkpoint = Checkpoint(os.environ["ETDIST_MODEL"])
    config = json.loads((checkpoint.folder / "config.json").read_text())
    prompt = checkpoint.encode(Request().prompt)
    tokens = itertools.islice(Llama(checkpoint, [chip]).generate(prompt), 20)
    weight = functools.cache(checkpoint.weight)
    assert [*prompt, *tokens] == reference.greedy(config, weight, prompt, 20)
