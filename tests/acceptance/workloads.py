"""Times the papers' four kinds of work on random weights in Llama-3.1-8B's shape, beside transformers
with hooks on a sample of each. Loading is timed apart."""

import argparse
import gc
import json
import random
import string
import tempfile
import time
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from pathlib import Path
from typing import Any

import torch
from transformers import AutoModelForCausalLM, LlamaConfig, PreTrainedTokenizerFast

from tests.harness import DEVICE, LiveRun, export, write_study
from tests.reference.small_models import train_tokenizer

LLAMA_8B = {
    "num_hidden_layers": 32,
    "hidden_size": 4096,
    "num_attention_heads": 32,
    "num_key_value_heads": 8,
    "intermediate_size": 14336,
    "vocab_size": 128256,
}
TINY = {**LLAMA_8B, "num_hidden_layers": 2, "hidden_size": 256, "intermediate_size": 384, "vocab_size": 2000}
# What each should take on one H100.
TARGET_SECONDS = {"grid": 1, "samples": 3, "notes": 80, "triage": 80}
SCALE, TEMPERATURE = 2, 0.7


class Workloads:
    """Texts are random letters, since only their numbers of tokens matter."""

    def __init__(self, folder: Path, is_small: bool) -> None:
        self.folder = folder
        self.tokenizer = train_tokenizer()
        self.letters = random.Random(0)
        share = 100 if is_small else 1
        self.source, self.prompt, self.system = self.text_of(8), self.text_of(71), self.text_of(495)
        self.notes = [self.text_of(1500) for _ in range(1000 // share)]
        self.visits = [self.text_of(100) for _ in range(14_300 // share)]
        self.samples = 1000 // share
        self.layer = 0 if is_small else 5

        config = LlamaConfig(**(TINY if is_small else LLAMA_8B), max_position_embeddings=8192, eos_token_id=1)
        torch.manual_seed(0)
        with torch.device(DEVICE):
            dtype = torch.bfloat16 if DEVICE == "cuda" else torch.float32
            self.model = AutoModelForCausalLM.from_config(config, dtype=dtype).eval()
        self.model.save_pretrained(folder / "model")
        PreTrainedTokenizerFast(tokenizer_object=self.tokenizer).save_pretrained(folder / "model")

    def text_of(self, tokens: int) -> str:
        # No two capitals are ever merged into one token.
        return "".join(self.letters.choices(string.ascii_uppercase, k=tokens))

    def jobs(self) -> dict[str, dict[str, Any]]:
        patch = {"source": {"prompt": self.source, "token": -1}, "site": "mlp", "scales": [SCALE]}
        score = {"kind": "score", "prompt": self.prompt, "answers": ["."]}
        greedy = {"kind": "generate", "temperature": 0}
        return {
            "loading": {**score, "prompt": self.source},
            "grid": {**score, "patch": {**patch, "layers": "all", "tokens": "all"}},
            # Half of the samples are the baseline's, which cost the same.
            "samples": {
                "kind": "generate",
                "prompt": self.prompt,
                "samples": self.samples // 2,
                "temperature": TEMPERATURE,
                "max_tokens": 80,
                "patch": {**patch, "layers": [self.layer], "tokens": [20]},
            },
            "notes": {**greedy, "prompt": "{note}", "vars": {"note": self.notes}, "max_tokens": 250},
            "triage": {
                **greedy,
                "prompt": self.system + "{visit}",
                "vars": {"visit": self.visits},
                "max_tokens": 60,
            },
        }

    def time_ours(self) -> dict[str, float]:
        """Each job from the start of its first unit to the end of its last, in one run on one rank."""
        study = write_study(self.folder / "study.toml", self.folder / "model", self.jobs(), "auto")
        with LiveRun(study, self.folder / "out", threads=4) as live:
            printed = 0
            # The log is passed on as it comes, so that a run which is cut short still tells something.
            while True:
                is_over = live.process.poll() is not None
                log = live.log()
                print(log[printed:], end="")
                printed = len(log)
                if is_over:
                    break
                time.sleep(0.5)
            assert live.status() == 0
            assert "failed their check" not in log
        jobs = json.loads((self.folder / "out/status.json").read_text())["jobs"]
        return {job["name"]: job["done"] / job["per_second"] for job in jobs}

    def ids_of(self, texts: Sequence[str]) -> torch.Tensor:
        return torch.tensor([self.tokenizer.encode(text).ids for text in texts], device=DEVICE)

    def hooked(self, layer: int, use: Callable[[torch.Tensor], object]) -> AbstractContextManager:
        def hook(_module: Any, _inputs: Any, output: torch.Tensor) -> None:
            use(output)

        return self.model.model.layers[layer].mlp.register_forward_hook(hook)

    def patched(self, layer: int, tokens: Sequence[int]) -> AbstractContextManager:
        """Row i is patched at tokens[i], in the pass that reads the prompt."""
        seen: list[torch.Tensor] = []
        with self.hooked(layer, seen.append):
            self.model(self.ids_of([self.source]), logits_to_keep=1)

        def replace(output: torch.Tensor) -> None:
            if output.shape[1] > 1:
                output[range(len(tokens)), tokens] = SCALE * seen[0][0, -1]

        return self.hooked(layer, replace)

    def generate(self, texts: Sequence[str], new_tokens: int, **sampling: Any) -> int:
        ids = self.ids_of(texts)
        self.model.generate(
            ids, attention_mask=torch.ones_like(ids), max_new_tokens=new_tokens, pad_token_id=0, **sampling
        )
        return len(texts)

    def their_grid(self) -> float:
        """Each of these does a sample, and returns the share of the whole work that it was."""
        with self.patched(self.layer, range(71)):
            logits = self.model(self.ids_of([self.prompt] * 71), logits_to_keep=1, use_cache=False).logits
        self.their_scores = logits[:, -1].float().log_softmax(-1)[:, self.tokenizer.token_to_id(".")].tolist()
        return 1 / self.model.config.num_hidden_layers

    def their_samples(self) -> float:
        with self.patched(self.layer, [20] * self.samples):
            self.generate([self.prompt] * self.samples, 80, do_sample=True, temperature=TEMPERATURE, top_k=0)
        return 1

    def their_notes(self) -> float:
        return self.generate(self.notes[:64], 250, do_sample=False) / len(self.notes)

    def their_triage(self) -> float:
        return self.generate([self.system + visit for visit in self.visits[:256]], 60, do_sample=False) / len(
            self.visits
        )

    def time_theirs(self) -> dict[str, float]:
        self.their_grid()  # the first pass is slower
        seconds = {}
        for name in TARGET_SECONDS:
            start = time.perf_counter()
            share = getattr(self, f"their_{name}")()
            seconds[name] = (time.perf_counter() - start) / share
            print(f"transformers, {name}: {seconds[name]:.3g} s, scaled up from {share:.1%} of the work")
        return seconds

    def grid_difference(self) -> float:
        rows = [row for row in export(self.folder / "out", "grid") if row["layer"] == str(self.layer)]
        return max(
            abs(float(row["logprob"]) - theirs) for row, theirs in zip(rows, self.their_scores, strict=True)
        )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--small", action="store_true")
    is_small = parser.parse_args().small
    torch.set_grad_enabled(False)
    with tempfile.TemporaryDirectory() as folder:
        workloads = Workloads(Path(folder), is_small)
        theirs = workloads.time_theirs()
        # patchsweep sizes its batches for a GPU that it has to itself.
        del workloads.model
        gc.collect()
        torch.cuda.empty_cache()
        ours = workloads.time_ours()
        print(f"\nloading and the check of the kernels: {ours['loading']:.1f} s")
        for name, target in TARGET_SECONDS.items():
            aim = "" if is_small else f"; the target on an H100 is {target} s"
            ratio = theirs[name] / ours[name]
            print(f"{name}: {ours[name]:.3g} s, {ratio:.1f} times as fast as transformers{aim}")
        difference = workloads.grid_difference()
    print(f"one layer of the grid is within {difference:.1e} of transformers")
    # On a GPU both sides round to bfloat16, which the tests of small models bound more closely.
    assert difference < (0.5 if DEVICE == "cuda" else 1e-3)


if __name__ == "__main__":
    main()
