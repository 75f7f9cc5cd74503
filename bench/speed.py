"""patchsweep beside batched transformers hooks: one model, prompt, type and set of cores, taking turns."""

import argparse
import functools
import os
import random
import statistics
import tempfile
import time
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import torch

from tests.harness import DEMO_MODEL, download, export, run, write_study
from tests.reference.hooks import Patch, Reference

PROMPT = (
    "You are preparing a teaching file for medical students. Write a detailed case of a patient with "
    "anorexia, with the history, the findings on examination, the tests that were done, and the plan of "
    "treatment."
)
SOURCE = {"prompt": "The patient is Male.", "token": "Male"}
ANSWER = " Male"
LAYER, SCALE, TEMPERATURE, NEW_TOKENS = 4, 2, 0.7, 80
THREADS = len(os.sched_getaffinity(0))


class Peer:
    """What a careful user of transformers would write. It is timed without its start, and saves nothing."""

    def __init__(self) -> None:
        torch.set_num_threads(THREADS)
        self.reference = reference = Reference(download(DEMO_MODEL), attention="sdpa")
        text, source_text = reference.render(PROMPT), reference.render(SOURCE["prompt"])
        self.ids = reference.encode(text)
        [self.answer] = reference.encode(ANSWER)
        source = reference.encode(source_text), reference.last_token_of(source_text, SOURCE["token"])
        self.patch = Patch("mlp", [LAYER], [reference.last_token_of(text, "anorexia")], *source, SCALE)
        self.source = reference.activations(source[0], "mlp")[:, source[1]]
        self.cells = [
            (layer, token) for layer in range(len(reference.blocks)) for token in range(len(self.ids))
        ]

    def score(self, cells: Sequence[tuple[int, int]]) -> list[float]:
        """One batch, with a row for each cell."""

        def replace(layer: int, activation: torch.Tensor) -> None:
            for row, (patched_layer, token) in enumerate(cells):
                if patched_layer == layer:
                    activation[row, token] = self.source[layer]

        with torch.inference_mode(), self.reference.hooked("mlp", replace):
            logits = self.reference.model(
                torch.tensor([self.ids] * len(cells)), logits_to_keep=1, use_cache=False
            ).logits
        return logits[:, -1].log_softmax(-1)[:, self.answer].tolist()

    def grid(self, batch: int) -> int:
        """Every cell costs it the same, so 64 stand for all."""
        return sum(len(self.score(self.cells[first : first + batch])) for first in range(0, 64, batch))

    def generate(self, batch: int) -> int:
        prompts = torch.tensor([self.ids] * batch)
        sampling = {"do_sample": True, "temperature": TEMPERATURE, "top_k": 0, "top_p": 1.0}
        with torch.inference_mode(), self.reference.patched(self.patch):
            whole = self.reference.model.generate(
                prompts, attention_mask=torch.ones_like(prompts), max_new_tokens=NEW_TOKENS, **sampling
            )
        ended = (whole[:, len(self.ids) :] == self.reference.model.generation_config.eos_token_id).cumsum(
            1
        ) > 0
        return int((~ended).sum())


def ours(job: dict[str, Any]) -> tuple[list[dict[str, str]], float]:
    """The rows, and the seconds of the whole process."""
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        study = write_study(folder / "study.toml", DEMO_MODEL, {"job": {"prompt": PROMPT, **job}})
        start = time.perf_counter()
        run(study, folder / "out", "--device", "cpu", threads=THREADS)
        seconds = time.perf_counter() - start
        return export(folder / "out", "job"), seconds


def our_grid(peer: Peer) -> float:
    patch = {"source": SOURCE, "site": "mlp", "layers": "all", "tokens": "all"}
    rows, seconds = ours({"kind": "score", "answers": [ANSWER], "patch": patch})
    scores = {(int(row["layer"]), int(row["token"])): float(row["logprob"]) for row in rows if row["site"]}
    checked = random.Random(0).sample(peer.cells, 16)
    assert all(
        abs(scores[cell] - theirs) < 1e-3 for cell, theirs in zip(checked, peer.score(checked), strict=True)
    )
    return len(scores) / seconds


def our_generation(peer: Peer, samples: int) -> float:
    patch = {"source": SOURCE, "site": "mlp", "layers": [LAYER], "tokens": ["anorexia"], "scales": [SCALE]}
    job = {"kind": "generate", "max_tokens": NEW_TOKENS, "patch": patch}
    greedy = peer.reference.tokenizer.decode(peer.reference.greedy(peer.ids, NEW_TOKENS, peer.patch))
    assert ours({**job, "temperature": 0})[0][1]["text"] == greedy
    # Half of the samples are the baseline's, which cost the same.
    rows, seconds = ours({**job, "temperature": TEMPERATURE, "samples": samples // 2})
    return sum(int(row["n_tokens"]) for row in rows) / seconds


def compare(
    unit: str, own: Callable[[], float], theirs: Callable[[int], int], batches: list[int], rounds: int
) -> None:
    def their_rate(batch: int) -> float:
        start = time.perf_counter()
        return theirs(batch) / (time.perf_counter() - start)

    tried = {batch: their_rate(batch) for batch in batches}
    print(
        "  transformers by batch size: " + ", ".join(f"{batch}: {rate:.4g}" for batch, rate in tried.items()),
        flush=True,
    )
    best = max(tried, key=lambda batch: tried[batch])
    rates = [(own(), their_rate(best)) for _ in range(rounds)]
    print("  rounds: " + ", ".join(f"{first:.4g} and {second:.4g}" for first, second in rates))
    first, second = (statistics.median(column) for column in zip(*rates, strict=True))
    print(
        f"  patchsweep {first:.4g} {unit}/s, transformers {second:.4g} {unit}/s: {first / second:.2f} times",
        flush=True,
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--samples", type=int, default=256)
    options = parser.parse_args()
    peer = Peer()
    print(f"{DEMO_MODEL}, float32, {THREADS} threads, a prompt of {len(peer.ids)} tokens")
    print(f"grid of {len(peer.cells)} cells", flush=True)
    compare("cells", functools.partial(our_grid, peer), peer.grid, [4, 8, 16, 32, 64], options.rounds)
    print(f"{options.samples} samples of up to {NEW_TOKENS} tokens", flush=True)
    compare(
        "tokens",
        functools.partial(our_generation, peer, options.samples),
        peer.generate,
        [16, 32, 64, 128],
        options.rounds,
    )


if __name__ == "__main__":
    main()
