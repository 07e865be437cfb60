"""The demo of a language model: it continues a text, and says how long a token takes."""

from __future__ import annotations

import statistics
import time
from collections.abc import Callable, Iterator
from contextlib import nullcontext
from typing import TYPE_CHECKING, NamedTuple

from etdist.errors import InputError
from etdist.examples.demos import DemoLauncher

if TYPE_CHECKING:
    from etdist.api.machine import Machine


class Request(NamedTuple):
    cards: int = 1
    model: str = "HuggingFaceTB/SmolLM2-135M-Instruct"
    prompt: str = "The three primary colors are"
    tokens: int = 20
    weights: str = "float16"


def llm(
    launcher: DemoLauncher, machine: Machine, request: Request, write: Callable[[str], object]
) -> Iterator[str]:
    """Continue a text with a language model, on one card or several."""
    # These need the extra, which the other demos do without.
    from etdist import ops
    from etdist.examples.checkpoint import Checkpoint
    from etdist.examples.llama import Llama

    checkpoint = Checkpoint(request.model)
    prompt = checkpoint.encode(request.prompt)
    if (context := len(prompt) + request.tokens) > checkpoint.sizes.longest_context:
        raise InputError(
            f"the prompt's {len(prompt):,} tokens and {request.tokens:,} more do not fit "
            f"the model's context of {checkpoint.sizes.longest_context:,}"
        )
    text = checkpoint.tokenizer.decode_stream(prompt)
    is_watched = launcher.check or launcher.timing or launcher.seed is not None
    taken, predicted = [], []

    with ops.on_shires(launcher.mask):
        tokens = Llama(checkpoint, machine, request.weights, context).generate(prompt)
        ops.synchronize(*machine)
        write(request.prompt)
        for _ in range(request.tokens):
            started = time.monotonic()
            watch = machine.watch(check=launcher.check, timing=launcher.timing, seed=launcher.seed)
            with watch if is_watched else nullcontext() as program:
                token = next(tokens)
            taken.append(time.monotonic() - started)
            if program is not None:
                launcher.racy_runs.extend(program.runs[n] for n in set(program.first_launches))
                predicted += [program.seconds] if launcher.timing else []
            if token in checkpoint.end_tokens:
                break
            write(text.step(token) or "")
        write("\n")

    # The first token waits for the whole prompt, so the pace is that of the others.
    where = f"{_count(len(machine), 'card')} of {_count(len(launcher.shires), 'shire')}"
    yield f"{_count(len(taken), 'token')} on {where}, with weights in {request.weights}"
    yield f"simulated: {taken[0]:.2f} s to the first token" + (
        f", then {statistics.mean(taken[1:]):.2f} s a token" if taken[1:] else ""
    )
    if predicted:
        yield f"predicted: {predicted[0] * 1e3:.1f} ms to the first token" + (
            f", then {1 / statistics.mean(predicted[1:]):.1f} tokens a second" if taken[1:] else ""
        )


def _count(number: int, noun: str) -> str:
    return f"{number} {noun}{'s' * (number != 1)}"
